/* Nodes that are slow, stuck or silent rather than dead. */
#include "cluster-tests/sim/roster.h"
#include "cluster-tests/sim/scenarios/scenarios.h"
#include "cluster-tests/sim/stage.h"

enum {
    HAND_OVER_MS = 2000,
    LASTING_MS = 3600000,
};

static struct sim_options default_options(int node_count)
{
    struct sim_options options = stage_options(node_count);
    options.segment_size = 1 << 20;
    options.applier.snapshot_log_size = UINT64_MAX;
    return options;
}

/* Clients whose requests never queue behind their own. */
static void start_light_traffic(struct run *run, unsigned nodes)
{
    traffic_start(run, (struct traffic_options){.generator_count = 8,
                                                .bursts_per_second = 60,
                                                .longest_burst = 1,
                                                .workloads = 1,
                                                .nodes = nodes});
}

static uint64_t elections(const struct run *run)
{
    return run->tally.counts[TALLY_ELECTION];
}

static void require_hand_over(struct run *run, int former)
{
    uint64_t start_us = run_now_us(run);
    stage_await_leader(run, former);
    uint64_t took_ms = (run_now_us(run) - start_us) / US_PER_MS;
    run_note(run, "the handover took %" PRIu64 " ms", took_ms);
    REQUIRE(run, took_ms <= HAND_OVER_MS, "the leader has handed over too late");
}

/* The leader's zone is the preferred one, so that it would get the leadership back if it could. */
static void leader_stalls(struct run *run)
{
    stage_open(run, default_options(run->seed % 2 ? 3 : 5));
    for (int node = 0; node < run_node_count(run); node++) {
        run_node(run, node)->zone = node == 0 ? "home" : "away";
        run_node(run, node)->leader_zone = "home";
    }
    stage_recover(run);
    stage_wait(run, 3000);
    REQUIRE(run, servers_leader(run) == 0, "the leader is not in its zone");

    uint64_t way = run->seed % 3;
    struct tally before = run->tally;
    stage_start_traffic(run, way == 0 ? ~1U : ~0U);
    stage_wait(run, draw(run, 200));
    if (way == 2)
        run_node(run, 0)->machine.sync_delay_ms = 250 + draw(run, 2000);
    else
        nemesis_inject(run, way == 0 ? FAULT_STUCK_MACHINE : FAULT_HUNG_DISK, 0, LASTING_MS);
    stage_wait(run, HAND_OVER_MS);
    int successor = servers_leader(run);
    REQUIRE(run, successor != 0 && successor != NO_PEER, "the leader has not handed over");
    stage_wait(run, 1000);
    traffic_stop(run);
    stage_wait(run, 6000);
    stage_require_no_errors(run, &before);
    REQUIRE(run, elections(run) == before.counts[TALLY_ELECTION] + 1, "the leadership flaps");
    const struct member_report *report = &server_status(run, successor)->members[0];
    REQUIRE(run, report->stall == (way == 0 ? STALL_MACHINE : STALL_DISK) && !report->fronts_zone,
            "clients are still sent to the stalled node");

    stage_recover(run);
    stage_wait(run, 6000);
    REQUIRE(run, servers_leader(run) == 0, "a node that has recovered is still shunned");
}

/* Its pauses are about as long as an election timeout, so that elections alone may not oust it. */
static void leader_is_starved(struct run *run)
{
    int leader = stage_open_running(run, default_options(run->seed % 2 ? 3 : 5));
    start_light_traffic(run, ~(1U << leader));
    uint64_t until_us = run_after_ms(run, HAND_OVER_MS);
    for (uint64_t pause_ms = 210 + draw(run, 150); run_now_us(run) < until_us;
         stage_wait(run, pause_ms + 5))
        run_node(run, leader)->machine.paused_until_us = run_after_ms(run, pause_ms);
    int successor = servers_leader(run);
    REQUIRE(run, successor != leader && successor != NO_PEER, "the leader has not handed over");
    REQUIRE(run, server_status(run, leader)->stall == STALL_PROCESS, "it does not know why");

    stage_recover(run);
    stage_wait(run, 2000);
    REQUIRE(run, server_status(run, leader)->stall == STALL_NONE, "the stall does not end");
}

/* The follower needs a snapshot, which the leader cannot read. So it is given nothing to write, and
 * its last write was a slow one. */
static void leader_hangs_while_a_follower_is_behind(struct run *run)
{
    int leader = stage_open_running(run, stage_options(3));
    int behind = stage_after(run, leader, 1);
    stage_wait(run, 1000);
    run_node(run, behind)->machine.sync_delay_ms = 600;
    stage_write(run, leader, 1);
    stage_wait(run, 700);
    run_node(run, behind)->machine.sync_delay_ms = 0;
    stage_cut_off(run, behind);
    stage_write(run, leader, 200);
    nemesis_inject(run, FAULT_HUNG_DISK, leader, LASTING_MS);
    sim_network_unblock_all(&run->world->network);
    stage_start_traffic(run, 1U << stage_after(run, leader, 2));
    stage_wait(run, HAND_OVER_MS);
    REQUIRE(run, servers_leader(run) == stage_after(run, leader, 2),
            "the leader has not handed over");
    stage_write(run, behind, 1);
}

/* After a restart, what the others lack is only on the leader's disk, so none can catch up. */
static void leader_hangs_while_all_followers_are_behind(struct run *run)
{
    int leader = stage_open_running(run, stage_options(3));
    for (int step = 1; step < 3; step++)
        sim_node_crash(run_node(run, stage_after(run, leader, step)), SIM_KILL);
    stage_ask(run, leader, &board_increment);
    stage_wait(run, 100);
    sim_node_crash(run_node(run, leader), SIM_KILL);
    server_start(run, leader);
    server_start(run, stage_after(run, leader, 1));
    uint64_t deadline_us = run_after_ms(run, RECOVERY_MS);
    while (servers_leader(run) != leader)
        stage_step(run, deadline_us, "an election");
    nemesis_inject(run, FAULT_HUNG_DISK, leader, LASTING_MS);
    server_start(run, stage_after(run, leader, 2));
    require_hand_over(run, leader);
    stage_write(run, stage_after(run, leader, 1), 1);
}

static void stall_under_traffic(struct run *run, int leader)
{
    nemesis_inject(run, run->seed % 2 ? FAULT_STUCK_MACHINE : FAULT_HUNG_DISK, leader, LASTING_MS);
    start_light_traffic(run, ~(1U << leader));
    require_hand_over(run, leader);
}

/* A transfer to a hung disk fails, and other transfers are put off for a while. */
static void leader_stalls_after_a_failed_transfer(struct run *run)
{
    int leader = stage_open_running(run, default_options(3));
    int transferee = stage_after(run, leader, 1);
    stage_wait(run, 500);
    nemesis_inject(run, FAULT_HUNG_DISK, transferee, 1100);
    stage_write(run, leader, 1);
    roster_order(run, leader, ORDER_TRANSFER, transferee);
    stage_wait(run, 2500);
    REQUIRE(run, servers_leader(run) == leader, "the transfer has not failed");
    stall_under_traffic(run, leader);
}

static void leader_stalls_after_a_follower_did(struct run *run)
{
    int leader = stage_open_running(run, default_options(3));
    nemesis_inject(run, run->seed % 2 ? FAULT_STUCK_MACHINE : FAULT_HUNG_DISK,
                   stage_after(run, leader, 1), 10000);
    stage_write(run, leader, 1);
    stage_wait(run, 13000);
    stall_under_traffic(run, leader);
}

/* Its transfer fails, and it never gets as far as to stop. Either the followers cannot catch up in
 * time, or they are away for a moment; then its state machine has no work to show that it is stuck.
 */
static void leader_gets_stuck_while_it_stops(struct run *run)
{
    int leader = stage_open_running(run, default_options(3));
    for (int step = 1; step < 3; step++) {
        if (run->seed % 2)
            nemesis_inject(run, FAULT_HUNG_DISK, stage_after(run, leader, step), 1200);
        else
            sim_node_crash(run_node(run, stage_after(run, leader, step)), SIM_KILL);
    }
    sim_client_send(traffic_connect(run, leader), run->seed % 2 ? &board_increment : &board_list);
    stage_wait(run, 5);
    server_stop(run, leader);
    stage_wait(run, 5);
    nemesis_inject(run, FAULT_STUCK_MACHINE, leader, LASTING_MS);
    for (int step = 1; step < 3 && run->seed % 2 == 0; step++)
        server_start(run, stage_after(run, leader, step));
    require_hand_over(run, leader);
    stage_write(run, stage_after(run, leader, 1), 1);
}

/* Until the same moment, give or take a third. */
static void all_stall_alike(struct run *run)
{
    stage_open_running(run, default_options(run->seed % 2 ? 3 : 5));
    uint64_t elections_before = elections(run);
    stage_start_traffic(run, EVERY);
    uint64_t duration_ms = 300 + draw(run, 4000);
    for (int node = 0; node < run_node_count(run); node++)
        nemesis_inject(run, run->seed % 4 < 2 ? FAULT_STUCK_MACHINE : FAULT_HUNG_DISK, node,
                       duration_ms + draw(run, duration_ms / 3));
    stage_wait(run, 2 * duration_ms + 1000);
    REQUIRE(run, elections(run) == elections_before, "the leadership has moved");
}

static void all_are_starved_alike(struct run *run)
{
    stage_open_running(run, default_options(run->seed % 2 ? 3 : 5));
    uint64_t pause_ms = 210 + draw(run, 800);
    for (int round = 0; round < 10; round++) {
        for (int node = 0; node < run_node_count(run); node++)
            run_node(run, node)->machine.paused_until_us = run_after_ms(run, pause_ms);
        stage_wait(run, pause_ms + 5);
        for (int node = 0; node < run_node_count(run); node++)
            REQUIRE(run, server_status(run, node)->stall == STALL_NONE, "%s takes the blame",
                    run_name(run, node));
    }
}

/* Sometimes one disk is fast, whose node then asks for votes that take long to come. */
static void election_on_slow_disks(struct run *run)
{
    int leader = stage_open_running(run, default_options(run->seed % 2 ? 3 : 5));
    uint64_t sync_ms = run->seed % 3 == 0 ? 160 : 500;
    int fast = one_in(run, 4) ? stage_after(run, leader, 1) : NO_PEER;
    for (int node = 0; node < run_node_count(run); node++)
        run_node(run, node)->machine.sync_delay_ms = node == fast ? 0 : sync_ms;
    uint64_t term = server_status(run, leader)->term;
    stage_write(run, leader, 3);
    sim_node_crash(run_node(run, leader), one_in(run, 2) ? SIM_KILL : SIM_POWER_LOSS);

    uint64_t start_us = run_now_us(run);
    leader = stage_await_leader(run, leader);
    run_note(run, "the election took %" PRIu64 " ms", (run_now_us(run) - start_us) / US_PER_MS);
    REQUIRE(run, server_status(run, leader)->term <= term + 2, "terms have risen in vain");
    stage_wait(run, 4 * sync_ms);
    uint64_t elections_before = elections(run);
    for (int i = 0; i < 20; i++) {
        stage_write(run, leader, 1);
        stage_wait(run, draw(run, 1000));
    }
    REQUIRE(run, elections(run) == elections_before, "the leadership flaps");
}

/* Three zones, with one voter each or with two, two and one. */
static void zone_falls_silent(struct run *run, uint64_t round_trip_ms)
{
    stage_open_running(run, default_options(run->seed % 3 ? 3 : 5));
    stage_spread(run, 3, round_trip_ms);

    int leader = servers_leader(run);
    unsigned lost = 1U << leader % 3 | 8U << leader % 3;
    struct tally before = run->tally;
    uint64_t term = server_status(run, leader)->term;
    start_light_traffic(run, ~lost);
    stage_wait(run, 1000 + draw(run, 100));
    for (int node = leader % 3; node < run_node_count(run); node += 3)
        sim_node_crash(run_node(run, node), SIM_POWER_LOSS);
    uint64_t start_us = run_now_us(run);
    leader = stage_await_leader(run, leader);
    run_note(run, "the election took %" PRIu64 " ms", (run_now_us(run) - start_us) / US_PER_MS);
    stage_wait(run, 500);
    traffic_stop(run);
    stage_wait(run, 1500);
    stage_require_no_errors(run, &before);
    REQUIRE(run, server_status(run, leader)->term == term + 1, "the vote was split");
}

static void zone_falls_silent_at_80_ms(struct run *run)
{
    zone_falls_silent(run, 80);
}

static void zone_falls_silent_at_200_ms(struct run *run)
{
    zone_falls_silent(run, 200);
}

const struct scenario gray_scenarios[] = {
    {"leader-stalls", leader_stalls, 12},
    {"leader-is-starved", leader_is_starved, 12},
    {"leader-hangs-while-a-follower-is-behind", leader_hangs_while_a_follower_is_behind, 4},
    {"leader-hangs-while-all-are-behind", leader_hangs_while_all_followers_are_behind, 12},
    {"leader-stalls-after-a-failed-transfer", leader_stalls_after_a_failed_transfer, 4},
    {"leader-stalls-after-a-follower-did", leader_stalls_after_a_follower_did, 4},
    {"leader-gets-stuck-while-it-stops", leader_gets_stuck_while_it_stops, 4},
    {"all-stall-alike", all_stall_alike, 12},
    {"all-are-starved-alike", all_are_starved_alike, 12},
    {"election-on-slow-disks", election_on_slow_disks, 24},
    {"zone-falls-silent-at-80-ms", zone_falls_silent_at_80_ms, 60},
    {"zone-falls-silent-at-200-ms", zone_falls_silent_at_200_ms, 60},
    {0},
};
