/* What clients see of forwarding, elections and partitions. */
#include "cluster-tests/sim/scenarios/scenarios.h"
#include "cluster-tests/sim/stage.h"

static void one_write_through_a_follower(struct run *run)
{
    int leader = stage_open_running(run, stage_options(3));
    uint64_t index = agreement_last_index(run->agreement);
    stage_write(run, stage_after(run, leader, 1), 1);
    stage_wait(run, 3000);
    REQUIRE(run, agreement_last_index(run->agreement) == index + 1,
            "one write made %" PRIu64 " entries", agreement_last_index(run->agreement) - index);
}

static void read_on_all(struct run *run)
{
    for (int node = 0; node < run_node_count(run); node++)
        sim_client_send(traffic_connect(run, node), &board_list);
}

static void read_after_restart_of_all(struct run *run)
{
    int leader = stage_open_running(run, stage_options(run->seed % 2 ? 3 : 1));
    stage_write(run, leader, 1 + draw(run, 30));
    stage_crash_all(run, one_in(run, 2) ? SIM_KILL : SIM_POWER_LOSS);
    servers_start_all(run);
    read_on_all(run);
}

/* The old leader has acknowledged a write that the others do not yet know to be committed, and goes
 * on believing that it leads while they write more. */
static void read_after_leader_change(struct run *run)
{
    int leader = stage_open_running(run, stage_options(3));
    stage_write(run, leader, 1);
    stage_cut_off(run, leader);
    int successor = stage_await_leader(run, leader);
    read_on_all(run);
    stage_write(run, successor, 1);
    read_on_all(run);
    stage_wait(run, 500);
}

static void saturated_forwarding(struct run *run)
{
    struct sim_options options = stage_options(3);
    options.segment_size = options.applier.snapshot_log_size = 256 << 10;
    int leader = stage_open_running(run, options);
    uint64_t term = server_status(run, leader)->term;
    int follower = stage_after(run, leader, 1);
    /* It takes two election timeouts to get all this across. */
    run->world->network.routes[follower][leader].bytes_per_ms = 2000;
    struct tally before = run->tally;
    struct sim_client *client = traffic_connect(run, follower);
    while (run->world->network.routes[follower][leader].bytes_sent < 1200000) {
        sim_client_send(client, &hash_set_long);
        if (client->sequence.last->tag % 16 == 0)
            stage_wait(run, 1);
    }
    stage_await(run, client->sequence.last);
    stage_require_no_errors(run, &before);
    for (int node = 0; node < 3; node++)
        REQUIRE(run, server_status(run, node)->term == term, "the term has changed");
}

static void writes_refused_during_an_election(struct run *run)
{
    struct sim_options options = stage_options(3);
    options.applier.request_timeout_ms = 2 * QUIET_MS;
    int leader = stage_open_running(run, options);
    uint64_t refusals = run->tally.counts[TALLY_TRYAGAIN];
    stage_start_traffic(run, EVERY);
    stage_wait(run, draw(run, 100));
    nemesis_inject(run, FAULT_ISOLATION, stage_after(run, leader, 1), 900);
    nemesis_inject(run, FAULT_ISOLATION, leader, 1200);
    stage_wait(run, 600);
    /* The busy clients may never be quiet for long enough to get TRYAGAIN. */
    sim_client_send(traffic_connect(run, stage_after(run, leader, 2)), &board_increment);
    stage_wait(run, 900);
    REQUIRE(run, run->tally.counts[TALLY_TRYAGAIN] > refusals, "nothing was refused");
}

static void discard_after_losing_the_leader(struct run *run)
{
    int leader = stage_open_running(run, stage_options(3));
    struct sim_client *client =
        traffic_connect(run, stage_after(run, leader, (int)(run->seed % 2)));
    stage_await(run, sim_client_send(client, &session_begin));
    stage_cut_off(run, leader);
    stage_await_leader(run, leader);
    stage_await(run, sim_client_send(client, &session_discard));
    sim_network_unblock_all(&run->world->network);
    stage_wait(run, 1000);
    REQUIRE(run, stage_await(run, sim_client_send(client, &board_increment)) == RESULT_DONE,
            "the plain command failed");
}

static void pipelines_under_partitions(struct run *run)
{
    int leader = stage_open_running(run, stage_options(3));
    traffic_start(run, (struct traffic_options){.generator_count = 8,
                                                .bursts_per_second = 100,
                                                .longest_burst = 16,
                                                .workloads = EVERY,
                                                .nodes = 1U << stage_after(run, leader, 1)});
    nemesis_start(
        run, FAULT_BIT(FAULT_ISOLATION) | FAULT_BIT(FAULT_ONE_WAY) | FAULT_BIT(FAULT_RESET), 300);
    stage_wait(run, 3000);
}

static void leader_dies_unnoticed(struct run *run)
{
    int leader = stage_open_running(run, stage_options(run->seed % 4 ? 3 : 5));
    for (int node = 0; node < run_node_count(run); node++) {
        run_node(run, node)->machine.job_delay.max_us += draw_scale(run, 13);
        run->world->network.routes[leader][node].delay.max_us += draw_scale(run, 15);
    }
    struct tally before = run->tally;
    stage_start_traffic(run, ~(1U << leader));
    stage_wait(run, 50 + draw(run, 100));
    static const enum fault_kind deaths[] = {FAULT_KILL, FAULT_POWER_LOSS, FAULT_STOP};
    nemesis_inject(run, deaths[draw(run, COUNT_OF(deaths))], leader, 0);
    stage_await_leader(run, leader);
    stage_wait(run, 100);
    traffic_stop(run);
    stage_wait(run, 1500);
    stage_require_no_errors(run, &before);
}

static void links_clog_one_by_one(struct run *run)
{
    stage_open_running(run, stage_options(run->seed % 2 ? 3 : 5));
    stage_start_traffic(run, EVERY);
    uint64_t unclog_us = run_after_ms(run, 1000);
    while (run_now_us(run) < unclog_us) {
        uint64_t duration_ms = (unclog_us - run_now_us(run)) / US_PER_MS + draw(run, 1000);
        nemesis_inject(run, FAULT_CLOG, draw_node(run), duration_ms);
        stage_wait(run, draw(run, 600 / (uint64_t)run_node_count(run)));
    }
    stage_wait(run, 1000);
}

/* Commands at every read level, and faults, meet a key while its members are being removed. */
static void crowds_expire_under_faults(struct run *run)
{
    struct sim_options options = stage_options(3);
    options.applier.snapshot_log_size = 16 << 10;
    stage_open_running(run, options);
    nemesis_start(run,
                  FAULT_BIT(FAULT_KILL) | FAULT_BIT(FAULT_PAUSE) | FAULT_BIT(FAULT_ISOLATION) |
                      FAULT_BIT(FAULT_TRANSFER),
                  300);
    traffic_start(run, (struct traffic_options){.generator_count = 6,
                                                .bursts_per_second = 1000,
                                                .longest_burst = 3,
                                                .workloads = workload_bit(&crowd_workload) |
                                                             workload_bit(&session_workload),
                                                .nodes = EVERY});
    for (int round = 0; round < 4; round++) {
        sim_client_send(traffic_connect(run, draw_node(run)), &crowd_gather_large);
        stage_wait(run, 250);
    }
}

const struct scenario client_scenarios[] = {
    {"one-write-through-a-follower", one_write_through_a_follower, 4},
    {"read-after-restart-of-all", read_after_restart_of_all, 40},
    {"read-after-leader-change", read_after_leader_change, 20},
    {"saturated-forwarding", saturated_forwarding, 4},
    {"writes-refused-during-an-election", writes_refused_during_an_election, 20},
    {"discard-after-losing-the-leader", discard_after_losing_the_leader, 8},
    {"pipelines-under-partitions", pipelines_under_partitions, 20},
    {"leader-dies-unnoticed", leader_dies_unnoticed, 100},
    {"links-clog-one-by-one", links_clog_one_by_one, 40},
    {"crowds-expire-under-faults", crowds_expire_under_faults, 6},
    {0},
};
