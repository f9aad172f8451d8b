/* Steps of most or all of the wall clocks. */
#include "cluster-tests/sim/scenarios/scenarios.h"
#include "cluster-tests/sim/stage.h"

enum {
    MINUTE_MS = 60000,
    HOUR_MS = 60 * MINUTE_MS,
    ACCEPTANCE_MS = 65000,
};

static void set_clocks(struct run *run, int64_t error_ms)
{
    for (int node = 0; node < run_node_count(run); node++)
        server_set_clock(run, node, error_ms);
}

/* A node that has just taken over may still be behind, so this first waits for a read. */
static const struct keyspace *leaders_data(struct run *run)
{
    int leader = stage_await_leader(run, NO_PEER);
    stage_expect(run, leader, &board_list);
    return node_keyspace(server_of(run, leader)->node);
}

static bool has_lease(const struct keyspace *keyspace)
{
    return database_size(&keyspace->databases[0]) > 0 &&
           keyspace->databases[0].next_deadline != INT64_MAX;
}

static void require_log_time(struct run *run, const struct keyspace *keyspace, int64_t error_ms,
                             int64_t age_ms)
{
    int64_t lag_ms = sim_true_wall_ms(&run->world->clock) + error_ms - keyspace->time_ms;
    REQUIRE(run, lag_ms >= 0 && lag_ms <= age_ms, "log time is off by %" PRId64 " ms", -lag_ms);
}

static void require_right_stamp(struct run *run, int64_t error_ms)
{
    stage_write(run, stage_await_leader(run, NO_PEER), 1);
    require_log_time(run, leaders_data(run), error_ms, CLOCK_TOLERANCE_MS);
}

/* Each node in turn may be restarted, as long as another is up to tell it the time. */
static void disturb_leader(struct run *run)
{
    static const enum fault_kind kinds[] = {FAULT_KILL,  FAULT_POWER_LOSS, FAULT_STOP,
                                            FAULT_PAUSE, FAULT_ISOLATION,  FAULT_TRANSFER};
    nemesis_inject(run, kinds[draw(run, COUNT_OF(kinds))], stage_await_leader(run, NO_PEER), 900);
    stage_wait(run, 1000);
    servers_start_all(run);
    stage_wait(run, 3000);
}

static void short_clock_step(struct run *run)
{
    static const int sizes[] = {3, 3, 5, 1};
    int leader = stage_open_running(run, stage_options(sizes[run->seed % COUNT_OF(sizes)]));
    run->servers->steps_are_short = true;
    stage_expect(run, leader, &lease_grant_hour);
    uint64_t duration_ms = one_in(run, 4) ? MINUTE_MS : draw(run, 15000);
    uint64_t end_us = run_after_ms(run, duration_ms);
    nemesis_inject(run, FAULT_CLOCK_STEP, draw_node(run), duration_ms);
    while (run_now_us(run) < end_us) {
        require_right_stamp(run, 0);
        if (run_node_count(run) > 1 && one_in(run, 2))
            disturb_leader(run);
        else
            stage_wait(run, draw(run, 3000));
    }
    stage_wait(run, 3000);
    require_right_stamp(run, 0);
    REQUIRE(run, has_lease(leaders_data(run)), "a short step has expired a key");
}

/* The model then holds TTLs, tokens and reads at every level to the true time. */
static void short_clock_steps_under_traffic(struct run *run)
{
    stage_open_running(run, stage_options(run->seed % 4 ? 3 : 5));
    run->servers->steps_are_short = true;
    traffic_start(run, (struct traffic_options){.generator_count = 6,
                                                .bursts_per_second = 100,
                                                .longest_burst = 4,
                                                .workloads = EVERY,
                                                .nodes = EVERY,
                                                .is_fickle = true});
    nemesis_start(
        run, FAULT_BIT(FAULT_CLOCK_STEP) | FAULT_BIT(FAULT_ISOLATION) | FAULT_BIT(FAULT_TRANSFER),
        200);
    stage_wait(run, 3000);
}

/* Nobody writes, so the leader must act on both steps by itself. */
static void lasting_clock_step_and_back(struct run *run)
{
    int leader = stage_open_running(run, stage_options(run->seed % 2 ? 3 : 1));
    const struct keyspace *keyspace = node_keyspace(server_of(run, leader)->node);
    stage_expect(run, leader, &lease_grant_hour);
    int64_t error_ms = HOUR_MS + (int64_t)draw_scale(run, 35);
    set_clocks(run, error_ms);
    stage_wait(run, MINUTE_MS);
    REQUIRE(run, has_lease(keyspace), "the step was accepted within a minute");
    stage_wait(run, ACCEPTANCE_MS - MINUTE_MS);
    REQUIRE(run, !has_lease(keyspace), "the step was not accepted");

    set_clocks(run, 0);
    stage_wait(run, ACCEPTANCE_MS);
    require_log_time(run, keyspace, 0, ACCEPTANCE_MS - MINUTE_MS);
    REQUIRE(run, !has_lease(keyspace), "an expired key has returned");
    stage_start_traffic(run, EVERY);
    stage_wait(run, 500);
}

/* To a node, downtime is a step of the clocks that it did not see. */
static void restart_of_all_at_another_time(struct run *run)
{
    int leader = stage_open_running(run, stage_options(run->seed % 4 ? 3 : 1));
    stage_expect(run, leader, &lease_grant_hour);
    for (int64_t error_ms = HOUR_MS; error_ms >= 0; error_ms -= HOUR_MS) {
        stage_crash_all(run, one_in(run, 2) ? SIM_KILL : SIM_POWER_LOSS);
        set_clocks(run, error_ms);
        servers_start_all(run);
        stage_wait(run, 2000);
        require_log_time(run, leaders_data(run), error_ms, 3000);
        REQUIRE(run, !has_lease(leaders_data(run)), "the key is there after its deadline");
    }
    stage_start_traffic(run, EVERY);
    stage_wait(run, 500);
}

const struct scenario clock_scenarios[] = {
    {"short-clock-step", short_clock_step, 40},
    {"short-clock-steps-under-traffic", short_clock_steps_under_traffic, 20},
    {"lasting-clock-step-and-back", lasting_clock_step_and_back, 4},
    {"restart-of-all-at-another-time", restart_of_all_at_another_time, 20},
    {0},
};
