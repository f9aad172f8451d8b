#include "cluster-tests/sim/faults.h"

#include <inttypes.h>
#include <sys/param.h>

#include "cluster-tests/sim/roster.h"
#include "cluster-tests/sim/versions.h"

/* ---- Processes and machines ---- */

static enum sim_crash draw_crash(struct run *run)
{
    return one_in(run, 2) ? SIM_KILL : SIM_POWER_LOSS;
}

static void kill_process(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    sim_node_crash(run_node(run, node), SIM_KILL);
}

static void cut_power(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    sim_node_crash(run_node(run, node), SIM_POWER_LOSS);
}

static void crash_in_job(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    enum sim_crash crash = draw_crash(run);
    sim_node_doom(run_node(run, node), crash, draw_scale(run, 6));
}

static void crash_in_start(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    sim_node_crash(run_node(run, node), draw_crash(run));
    enum sim_crash crash = draw_crash(run);
    sim_node_doom(run_node(run, node), crash, draw(run, 50));
}

/* Within the same few disk operations, so that one write can be torn everywhere. */
static void black_out(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    for (node = 0; node < run_node_count(run); node++)
        sim_node_doom(run_node(run, node), SIM_POWER_LOSS, draw(run, 3));
}

static void meet_doom(struct run *run, int node)
{
    if (run_node(run, node)->doomed)
        sim_node_crash(run_node(run, node), run_node(run, node)->doom);
}

static void stop(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    server_stop(run, node);
}

static void pause_process(struct run *run, int node, uint64_t until_us)
{
    struct sim_machine *machine = &run_node(run, node)->machine;
    machine->paused_until_us = MAX(machine->paused_until_us, until_us);
}

static int64_t draw_clock_error(struct run *run, uint64_t bits, int64_t least_ms)
{
    int64_t error_ms = least_ms + (int64_t)draw_scale(run, bits);
    return one_in(run, 2) ? error_ms : -error_ms;
}

static void starve(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    run_node(run, node)->machine.starved_ms = 20 + draw(run, 1000);
}

static void feed(struct run *run, int node)
{
    run_node(run, node)->machine.starved_ms = 0;
}

static void stick_machine(struct run *run, int node, uint64_t until_us)
{
    run_node(run, node)->applier_loop.stuck_until_us = until_us;
}

static void free_machine(struct run *run, int node)
{
    struct sim_loop *loop = &run_node(run, node)->applier_loop;
    loop->stuck_until_us = MIN(loop->stuck_until_us, run_now_us(run));
}

static void jump_clock(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    server_set_clock(run, node, draw_clock_error(run, 24, 0));
}

static void set_clock_right(struct run *run, int node)
{
    server_set_clock(run, node, 0);
}

/* By seconds or up to a year. The one node may be spared. */
static void step_clocks(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    int64_t error_ms = one_in(run, 2) ? 2000 : 2 * 3600 * 1000;
    error_ms = draw_clock_error(run, 35, error_ms);
    bool spares = run_node_count(run) > 2 && one_in(run, 2);
    for (int each = 0; each < run_node_count(run); each++)
        server_set_clock(run, each, spares && each == node ? 0 : error_ms);
}

static void set_clocks_right(struct run *run, int node)
{
    (void)node;
    for (int each = 0; each < run_node_count(run); each++)
        set_clock_right(run, each);
}

/* ---- The network ---- */

static void block(struct run *run, int from, int to, uint64_t until_us)
{
    if (from == to)
        return;
    run_note(run, "nothing gets from %s to %s for %" PRIu64 " ms", run_name(run, from),
             run_name(run, to), (until_us - run_now_us(run)) / US_PER_MS);
    sim_network_block(&run->world->network, from, to, until_us);
}

/* Parts the nodes whose bits are set from the others. */
static void part(struct run *run, uint64_t side, uint64_t until_us)
{
    for (int from = 0; from < run_node_count(run); from++) {
        for (int to = 0; to < run_node_count(run); to++) {
            if ((side >> from & 1) != (side >> to & 1))
                block(run, from, to, until_us);
        }
    }
}

static void isolate(struct run *run, int node, uint64_t until_us)
{
    part(run, 1U << node, until_us);
}

/* The others notice at once, and so have a new leader while the old one still believes in itself.
 */
static void cut_off(struct run *run, int node, uint64_t until_us)
{
    isolate(run, node, until_us);
    for (int other = 0; other < run_node_count(run); other++)
        sim_network_reset(&run->world->network, node, other, 100);
}

static void split(struct run *run, int node, uint64_t until_us)
{
    part(run, 1U << node | 1U << draw_node(run), until_us);
}

static void part_some(struct run *run, int node, uint64_t until_us)
{
    for (int other = 0; other < run_node_count(run); other++) {
        if (one_in(run, 3))
            continue;
        block(run, node, other, until_us);
        block(run, other, node, until_us);
    }
}

static void block_one_way(struct run *run, int node, uint64_t until_us)
{
    bool is_deaf = one_in(run, 2);
    for (int other = 0; other < run_node_count(run); other++) {
        if (!one_in(run, 4))
            block(run, is_deaf ? other : node, is_deaf ? node : other, until_us);
    }
}

/* One link. In a row, these clog a subset of the links one by one, and open in another order. */
static void clog_link(struct run *run, int node, uint64_t until_us)
{
    block(run, node, draw_node(run), until_us);
}

static void reset_links(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    for (int other = 0; other < run_node_count(run); other++)
        sim_network_reset(&run->world->network, node, other, 50);
}

static struct sim_route *routes_from(struct run *run, int node)
{
    return run->world->network.routes[node];
}

static void delay_packets(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    for (int to = 0; to < run_node_count(run); to++)
        routes_from(run, node)[to].delay.max_us += draw(run, 300 * US_PER_MS);
}

static void lose_packets(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    for (int to = 0; to < run_node_count(run); to++)
        routes_from(run, node)[to].loss_percent = draw(run, 30);
}

static void damage_a_frame(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    routes_from(run, node)[draw_node(run)].damaged_sends = 1;
}

static void mend_routes(struct run *run, int node)
{
    struct sim_route *routes = routes_from(run, node);
    for (int to = 0; to < run_node_count(run); to++) {
        routes[to].delay.max_us = 2 * routes[to].delay.min_us;
        routes[to].loss_percent = routes[to].damaged_sends = 0;
    }
}

static void slow_lookups(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    sim_network_delay_lookups(&run->world->network, node, draw(run, 5000 * US_PER_MS));
    run->world->network.ports[node].lookups_fail = one_in(run, 3);
}

static void mend_lookups(struct run *run, int node)
{
    sim_network_delay_lookups(&run->world->network, node, 0);
    run->world->network.ports[node].lookups_fail = false;
}

/* To another name, or under its name to another machine, as a pod does. A founder keeps its name
 * until it is in the cluster, since the cluster's id is a hash of the founders' addresses too. */
static void move(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    sim_node_crash(run_node(run, node), draw_crash(run));
    if (one_in(run, 3) || server_examine(run, node).state.cluster_id == 0) {
        run->world->network.ports[node].ip++;
        return;
    }
    sim_node_move(run_node(run, node));
    sim_world_edit_founders(run->world);
}

static void move_all(struct run *run, int node, uint64_t until_us)
{
    for (node = 0; node < run_node_count(run); node++)
        move(run, node, until_us);
}

/* ---- Disks ---- */

static void slow_disk(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    run_node(run, node)->machine.job_delay.max_us += draw(run, UINT64_C(8000) << draw(run, 7));
}

static void speed_disk_up(struct run *run, int node)
{
    struct sim_delay *delay = &run_node(run, node)->machine.job_delay;
    delay->max_us = 2 * delay->min_us;
}

static void slow_syncs(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    run_node(run, node)->machine.sync_delay_ms = 20 + draw(run, 1000);
}

static void speed_syncs_up(struct run *run, int node)
{
    run_node(run, node)->machine.sync_delay_ms = 0;
}

static void hang_disk(struct run *run, int node, uint64_t until_us)
{
    run_node(run, node)->machine.disk_hung_until_us = until_us;
}

static void release_disk(struct run *run, int node)
{
    hang_disk(run, node, 0);
}

static void fill_disk(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    struct sim_disk *disk = run_node(run, node)->disk;
    uint64_t room = draw_scale(run, 13);
    sim_disk_set_capacity(disk, one_in(run, 2) ? 0 : sim_disk_bytes_used(disk) + room);
}

static void free_disk(struct run *run, int node)
{
    sim_disk_set_capacity(run_node(run, node)->disk, UINT64_MAX);
}

static void fail_a_sync(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    sim_disk_fail_sync_after(run_node(run, node)->disk, draw(run, 8));
}

static void trust_syncs(struct run *run, int node)
{
    sim_disk_fail_sync_after(run_node(run, node)->disk, UINT64_MAX);
}

void fault_damage_a_file(struct run *run, int node)
{
    struct sim_disk *disk = run_node(run, node)->disk;
    if (sim_disk_file_count(disk) <= 1)
        return; /* without its last file it would be a lost disk, which is another fault */
    char name[DISK_NAME_MAX + 1];
    (void)snprintf(name, sizeof name, "%s",
                   sim_disk_file_name(disk, draw(run, sim_disk_file_count(disk))));
    struct slice bytes = sim_disk_file_bytes(disk, name);
    while (bytes.size > 0 && bytes.data[bytes.size - 1] == 0)
        bytes.size--;
    uint64_t offset = draw(run, bytes.size);
    uint64_t way = bytes.size > 0 ? draw(run, 6) : 0;
    server_of(run, node)->is_damaged = true;
    if (way == 0) {
        run_note(run, "%s is deleted", name);
        sim_disk_delete(disk, name);
    } else if (way == 1) {
        run_note(run, "%s is cut at offset %" PRIu64, name, offset);
        sim_disk_truncate(disk, name, offset);
    } else {
        run_note(run, "a bit flips in %s at offset %" PRIu64, name, offset);
        sim_disk_flip_bit(disk, name, 8 * offset + draw(run, 8));
    }
}

/* A repair takes a healthy majority, so only a minority may ever be damaged, and only once a
 * majority has formed the cluster, as a second committed entry shows. */
static void damage_a_file(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    int damaged_count = 0;
    for (int each = 0; each < run_node_count(run); each++)
        damaged_count += each == node || server_of(run, each)->is_damaged;
    if (2 * damaged_count >= run_node_count(run) || server_of(run, node)->applied_index < 2)
        return;
    if (one_in(run, 2))
        sim_node_crash(run_node(run, node), draw_crash(run));
    fault_damage_a_file(run, node);
}

/* ---- Members ---- */

static void promote(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    roster_order(run, draw_node(run), ORDER_PROMOTE, node);
}

static void demote(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    roster_order(run, draw_node(run), ORDER_DEMOTE, node);
}

static void remove_member(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    roster_order(run, draw_node(run), ORDER_REMOVE, node);
}

static void transfer(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    roster_order(run, node, ORDER_TRANSFER, draw_node(run));
}

static void wipe(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    roster_wipe_if_safe(run, node);
}

static void copy_disk(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    roster_copy_disk(run, node);
}

/* ---- Releases ---- */

static void restart_with(struct run *run, int node, uint32_t max_version)
{
    versions_install(run, node, max_version);
    if (one_in(run, 2))
        server_stop(run, node);
    else
        sim_node_crash(run_node(run, node), draw_crash(run));
}

/* The first from there on that needs it. */
static void upgrade(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    for (int steps = 0; steps < run_node_count(run); steps++) {
        int each = (node + steps) % run_node_count(run);
        if (versions_is_held_back(run, each)) {
            restart_with(run, each, CLUSTER_VERSION_NEWEST);
            return;
        }
    }
}

/* Also when it is too late for that. */
static void roll_back(struct run *run, int node, uint64_t until_us)
{
    (void)until_us;
    restart_with(run, node, CLUSTER_VERSION_OLDEST);
}

const struct fault faults[FAULT_COUNT] = {
    [FAULT_KILL] = {"kill -9", kill_process, NULL},
    [FAULT_POWER_LOSS] = {"power loss", cut_power, NULL},
    [FAULT_CRASH_IN_JOB] = {"crash among the next disk operations", crash_in_job, meet_doom},
    [FAULT_CRASH_IN_START] = {"crash, and another during the start", crash_in_start, NULL},
    [FAULT_BLACKOUT] = {"power loss everywhere", black_out, NULL},
    [FAULT_STOP] = {"SIGTERM", stop, NULL},
    [FAULT_PAUSE] = {"pause", pause_process, NULL},
    [FAULT_ISOLATION] = {"isolation", isolate, NULL},
    [FAULT_CUT_OFF] = {"isolation with link resets", cut_off, NULL},
    [FAULT_SPLIT] = {"partition", split, NULL},
    [FAULT_PARTIAL_PARTITION] = {"partial partition", part_some, NULL},
    [FAULT_ONE_WAY] = {"one-way partition", block_one_way, NULL},
    [FAULT_CLOG] = {"clogged link", clog_link, NULL},
    [FAULT_RESET] = {"link resets", reset_links, NULL},
    [FAULT_DELAY] = {"delayed packets", delay_packets, mend_routes},
    [FAULT_LOSS] = {"lost packets", lose_packets, mend_routes},
    [FAULT_DAMAGED_FRAME] = {"damaged frame", damage_a_frame, mend_routes},
    [FAULT_SLOW_LOOKUPS] = {"slow name lookups", slow_lookups, mend_lookups},
    [FAULT_MOVE] = {"new address", move, NULL},
    [FAULT_MOVE_ALL] = {"new addresses everywhere", move_all, NULL},
    [FAULT_CLOCK_JUMP] = {"clock jump", jump_clock, set_clock_right},
    [FAULT_CLOCK_STEP] = {"step of most clocks", step_clocks, set_clocks_right},
    [FAULT_STARVATION] = {"starvation", starve, feed},
    [FAULT_STUCK_MACHINE] = {"stuck state machine", stick_machine, free_machine},
    [FAULT_SLOW_SYNCS] = {"slow syncs", slow_syncs, speed_syncs_up},
    [FAULT_HUNG_DISK] = {"hung disk", hang_disk, release_disk},
    [FAULT_SLOW_DISK] = {"slow disk", slow_disk, speed_disk_up},
    [FAULT_FULL_DISK] = {"full disk", fill_disk, free_disk},
    [FAULT_FAILED_SYNC] = {"failed fsync", fail_a_sync, trust_syncs},
    [FAULT_DAMAGED_FILE] = {"damaged file", damage_a_file, NULL},
    [FAULT_PROMOTE] = {"promotion", promote, NULL},
    [FAULT_DEMOTE] = {"demotion", demote, NULL},
    [FAULT_REMOVE] = {"removal", remove_member, NULL},
    [FAULT_TRANSFER] = {"transfer of leadership", transfer, NULL},
    [FAULT_WIPE] = {"lost disk", wipe, NULL},
    [FAULT_OLD_COPY] = {"copy of the disk, to be put back", copy_disk, roster_put_back_if_safe},
    [FAULT_UPGRADE] = {"upgrade", upgrade, NULL},
    [FAULT_ROLL_BACK] = {"rollback", roll_back, NULL},
};
