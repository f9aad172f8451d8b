/* Random clusters under random faults, with the toy's checks on all the time.
 *
 *   fault_run_test              a fixed set of seeds
 *   fault_run_test FIRST COUNT  those seeds, each named before it runs; one alone is traced */
#include <errno.h>
#include <inttypes.h>
#include <setjmp.h>
#include <stdlib.h>

#include "replication/tests/toy_cluster.h"

#include <cmocka.h>

#include "proto/base/memory.h"

enum {
    DEFAULT_SEED_COUNT = 60,
    FAULTY_MS = 8000,
    STOPPING_MS = 3000, /* for a node that was told to stop, or whose disk has failed */
    RECOVERY_MS = 10000,
};

struct seeds {
    uint64_t first;
    uint64_t count;
    bool verbose;
};

struct run {
    struct toy_cluster *cluster;
    struct sim_world *world;
    struct sim_timer client;
    struct sim_timer nemesis;
    struct sim_delay request_gap;
    struct sim_delay fault_gap;
    uint64_t enabled_faults; /* a bit for each: a few kinds at a time get further than all */
};

static uint64_t draw(struct run *run, uint64_t bound)
{
    return random_below(&run->world->clock.random, bound);
}

/* Below 2^bits, with every order of magnitude as likely as any other. */
static uint64_t draw_scale(struct run *run, uint64_t bits)
{
    return draw(run, UINT64_C(2) << draw(run, bits));
}

static int draw_node(struct run *run)
{
    return (int)draw(run, (uint64_t)run->world->options.node_count);
}

static enum sim_crash draw_crash(struct run *run)
{
    return draw(run, 2) ? SIM_KILL : SIM_POWER_LOSS;
}

static void make_request(struct sim_timer *timer)
{
    struct run *run = CONTAINER_OF(timer, struct run, client);
    sim_clock_set(&run->world->clock, timer, sim_clock_after(&run->world->clock, run->request_gap));
    int node = draw_node(run);
    uint64_t kind = draw(run, 100);
    if (!sim_node_is_up(toy_node(run->cluster, node)))
        return;
    if (kind < 60)
        toy_write(run->cluster, node, draw_scale(run, 12));
    else if (kind < 99)
        toy_barrier(run->cluster, node);
    else
        toy_snapshot(run->cluster, node);
}

/* Only a disk that was made to fail may stop a node, or keep it from starting. */
static void require_disk_fault(const struct run *run, const struct error *error)
{
    if (error->code != EIO && error->code != ENOSPC)
        fail_msg("seed %" PRIu64 ": %s", run->world->options.seed, error->text);
}

static void restart(struct run *run, struct sim_node *node)
{
    struct error error = run->cluster->nodes[node->number].failure;
    if (sim_node_is_up(node))
        return;
    if (error.text[0] != '\0')
        require_disk_fault(run, &error);
    if (!sim_node_start(node, &error))
        require_disk_fault(run, &error);
}

static void crash(struct run *run, struct sim_node *node)
{
    sim_node_crash(node, draw_crash(run));
}

static void crash_in_a_job(struct run *run, struct sim_node *node)
{
    sim_node_doom(node, draw_crash(run), draw_scale(run, 6));
}

static void cut_all_power(struct run *run, struct sim_node *node)
{
    (void)node;
    for (int each = 0; each < run->world->options.node_count; each++)
        sim_node_doom(toy_node(run->cluster, each), SIM_POWER_LOSS, draw(run, 3));
}

static void stop(struct run *run, struct sim_node *node)
{
    if (sim_node_is_up(node))
        toy_stop(run->cluster, node->number);
}

static void freeze(struct run *run, struct sim_node *node)
{
    sim_node_pause(node, draw_scale(run, 12));
}

static void isolate(struct run *run, struct sim_node *node)
{
    (void)run;
    sim_node_isolate(node);
}

static void block_one_way(struct run *run, struct sim_node *node)
{
    sim_network_block(&run->world->network, node->number, draw_node(run), NEVER);
}

static void clog_route(struct run *run, struct sim_node *node)
{
    sim_network_block(&run->world->network, draw_node(run), node->number,
                      run->world->clock.now_us + draw_scale(run, 21));
}

static void reset_links(struct run *run, struct sim_node *node)
{
    for (int other = 0; other < run->world->options.node_count; other++)
        sim_network_reset(&run->world->network, node->number, other, 50);
}

static void damage_a_frame(struct run *run, struct sim_node *node)
{
    run->world->network.routes[node->number][draw_node(run)].damaged_sends = 1;
}

static void jump_clock(struct run *run, struct sim_node *node)
{
    node->machine.wall_error_ms = (int64_t)draw(run, 2000000) - 1000000;
}

static void slow_disk(struct run *run, struct sim_node *node)
{
    node->machine.job_delay.max_us = node->machine.job_delay.min_us + draw_scale(run, 19);
}

static void fill_disk(struct run *run, struct sim_node *node)
{
    sim_disk_set_capacity(node->disk, sim_disk_bytes_used(node->disk) + draw_scale(run, 13));
}

static void fail_a_sync(struct run *run, struct sim_node *node)
{
    sim_disk_fail_sync_after(node->disk, draw(run, 8));
}

static const struct {
    const char *name;
    void (*inject)(struct run *run, struct sim_node *node);
} faults[] = {
    {"crash", crash},
    {"crash in a job", crash_in_a_job},
    {"power cut everywhere", cut_all_power},
    {"stop", stop},
    {"pause", freeze},
    {"isolation", isolate},
    {"one-way block", block_one_way},
    {"clog", clog_route},
    {"link resets", reset_links},
    {"damaged frame", damage_a_frame},
    {"clock jump", jump_clock},
    {"slow disk", slow_disk},
    {"full disk", fill_disk},
    {"failed sync", fail_a_sync},
};

static void mend(struct run *run, struct sim_node *node)
{
    sim_disk_set_capacity(node->disk, UINT64_MAX);
    node->machine.job_delay.max_us = 2 * node->machine.job_delay.min_us;
    restart(run, node);
}

static void make_trouble(struct sim_timer *timer)
{
    struct run *run = CONTAINER_OF(timer, struct run, nemesis);
    sim_clock_set(&run->world->clock, timer, sim_clock_after(&run->world->clock, run->fault_gap));
    for (int each = 0; each < run->world->options.node_count; each++) {
        if (draw(run, 2) == 0)
            (draw(run, 2) ? mend : restart)(run, toy_node(run->cluster, each));
    }
    if (draw(run, 4) == 0)
        sim_network_unblock_all(&run->world->network);

    int leader = toy_leader(run->cluster);
    struct sim_node *node =
        toy_node(run->cluster, leader != NO_PEER && draw(run, 3) == 0 ? leader : draw_node(run));
    uint64_t fault;
    do
        fault = draw(run, COUNT_OF(faults));
    while ((run->enabled_faults >> fault & 1) == 0);
    host_log(&node->replica_loop.host, LOG_INFO, "fault: %s", faults[fault].name);
    faults[fault].inject(run, node);
}

static void draw_conditions(struct run *run)
{
    struct sim_route route = {
        .delay = {50, 100 + draw_scale(run, 15)},
        .bytes_per_ms = draw(run, 2) ? 0 : 500 + draw_scale(run, 14),
        .split_percent = draw(run, 2) ? 0 : draw(run, 60),
    };
    for (int node = 0; node < run->world->options.node_count; node++) {
        struct sim_machine *machine = &toy_node(run->cluster, node)->machine;
        machine->drift_ppm = (int64_t)draw(run, 200000) - 100000;
        machine->job_delay.min_us = 20 + draw_scale(run, 12);
        machine->mail_delay.max_us += draw_scale(run, 13);
        for (int to = 0; to < run->world->options.node_count; to++)
            run->world->network.routes[node][to] = route;
    }
    run->cluster->snapshot_padding = draw(run, 8) == 0;
    run->request_gap = (struct sim_delay){0, 10000 + draw_scale(run, 17)};
    run->fault_gap = (struct sim_delay){0, 50000 + draw_scale(run, 20)};
    run->enabled_faults = 1 + draw(run, (1U << COUNT_OF(faults)) - 1);
}

/* Nodes that are about to go down are taken down now. The others must recover as they are. */
static void end_faults(struct run *run)
{
    sim_clock_set(&run->world->clock, &run->nemesis, NEVER);
    sim_network_unblock_all(&run->world->network);
    for (int number = 0; number < run->world->options.node_count; number++) {
        struct sim_node *node = toy_node(run->cluster, number);
        if (node->doomed)
            sim_node_crash(node, node->doom);
        sim_disk_fail_sync_after(node->disk, UINT64_MAX);
        mend(run, node);
    }
    sim_clock_set(&run->world->clock, &run->client, NEVER);
    for (int number = 0; number < run->world->options.node_count; number++) {
        struct sim_node *node = toy_node(run->cluster, number);
        while (run->world->clock.now_us <= node->machine.paused_until_us)
            sim_world_run(run->world, 100);
    }
    sim_world_run(run->world, STOPPING_MS);
    for (int number = 0; number < run->world->options.node_count; number++) {
        if (!sim_node_is_up(toy_node(run->cluster, number)))
            toy_start(run->cluster, number);
    }
}

/* Returns a number that depends on all that happened. */
static uint64_t run_seed(uint64_t seed, FILE *trace)
{
    struct random random = {~seed};
    struct sim_options options = toy_options();
    options.seed = seed;
    options.trace = trace;
    options.node_count = (int[]){1, 2, 3, 3, 3, 4, 5, 5}[random_below(&random, 8)];
    options.segment_size = 4096 << random_below(&random, 3);
    options.applier.snapshot_log_size = 512 << random_below(&random, 7);

    struct run run = {.client = {.fire = make_request}, .nemesis = {.fire = make_trouble}};
    run.cluster = toy_create(options);
    run.world = run.cluster->world;
    draw_conditions(&run);
    for (int node = 0; node < options.node_count; node++)
        mend(&run, toy_node(run.cluster, node));
    sim_clock_set(&run.world->clock, &run.client, 0);
    sim_clock_set(&run.world->clock, &run.nemesis, draw_scale(&run, 21));
    sim_world_run(run.world, FAULTY_MS);
    end_faults(&run);
    toy_settle(run.cluster, RECOVERY_MS);

    for (int node = 0; node < options.node_count; node++) {
        assert_true(sim_node_is_up(toy_node(run.cluster, node)));
        assert_int_equal(run.cluster->nodes[node].hash, run.cluster->nodes[0].hash);
    }
    uint64_t fingerprint = run.cluster->nodes[0].hash ^ random_next(&run.world->clock.random);
    toy_destroy(run.cluster);
    return fingerprint;
}

static void random_faults_break_no_promise(void **state)
{
    const struct seeds *seeds = *state;
    for (uint64_t seed = seeds->first; seed < seeds->first + seeds->count; seed++) {
        if (seeds->verbose)
            (void)fprintf(stderr, "seed %" PRIu64 "\n", seed);
        run_seed(seed, seeds->count == 1 ? stderr : NULL);
    }
}

static void a_seed_repeats_its_run_exactly(void **state)
{
    (void)state;
    uint64_t fingerprint = run_seed(3, NULL);
    assert_int_equal(run_seed(3, NULL), fingerprint);
    assert_int_not_equal(run_seed(4, NULL), fingerprint);
}

int main(int argc, char **argv)
{
    struct seeds seeds = {1, DEFAULT_SEED_COUNT, false};
    if (argc == 3)
        seeds = (struct seeds){strtoull(argv[1], NULL, 10), strtoull(argv[2], NULL, 10), true};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(random_faults_break_no_promise, &seeds),
        cmocka_unit_test(a_seed_repeats_its_run_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
