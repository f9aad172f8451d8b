/* Snapshots that are due by the time that applying takes. That time is the simulated machine's. */
#include <sys/param.h>

#include "replication/tests/toy_scene.h"

enum {
    RESTART_MS = 3000, /* the toy loads in no time */
    SLOW_MS = 10000,
};

/* One node, since time spent on a simulated machine passes for no other. */
static int set_up(void **state)
{
    struct sim_options options = toy_options();
    options.node_count = 1;
    options.applier.snapshot_replay_ms = SNAPSHOT_REPLAY_MS;
    *state = toy_create_running(options);
    return 0;
}

static int tear_down(void **state)
{
    toy_destroy(*state);
    return 0;
}

static uint64_t entries_to_replay(const struct toy_cluster *cluster)
{
    return toy_status(cluster, 0)->applied_index - toy_status(cluster, 0)->snapshot_index;
}

/* Returns the last of them. */
static struct toy_request *write_many(struct toy_cluster *cluster, int count, uint64_t each_ms)
{
    cluster->nodes[0].each_apply_takes_ms = each_ms;
    for (int i = 1; i < count; i++)
        toy_write(cluster, 0, 0);
    return toy_write(cluster, 0, 0);
}

/* Runs until the write is done, and returns the most entries that were ever in no snapshot. */
static uint64_t longest_replay_until(struct toy_cluster *cluster, const struct toy_request *write)
{
    uint64_t longest = 0;
    while (write->result == TOY_OPEN && sim_world_step(cluster->world, NEVER))
        longest = MAX(longest, entries_to_replay(cluster));
    assert_int_equal(write->result, TOY_DONE);
    return longest;
}

static void set_job_delay(struct toy_cluster *cluster, uint64_t delay_ms)
{
    toy_node(cluster, 0)->machine.job_delay =
        (struct sim_delay){delay_ms * US_PER_MS, delay_ms * US_PER_MS};
}

/* Returns the last of them, when all are committed and none has been applied. */
static struct toy_request *commit_slow_writes(struct toy_cluster *cluster)
{
    struct toy_request *last = write_many(cluster, 10, SLOW_MS);
    while (toy_node(cluster, 0)->applier_loop.inbox.first == NULL)
        sim_world_step(cluster->world, NEVER);
    return last;
}

static void small_slow_entries_bring_a_snapshot_every_two_seconds(void **state)
{
    struct toy_cluster *cluster = *state;
    for (int i = 0; i < 800; i++)
        assert_in_range(longest_replay_until(cluster, write_many(cluster, 1, 44)) * 44, 0,
                        RESTART_MS);
    assert_int_equal(toy_status(cluster, 0)->snapshots.written, 800 * 44 / SNAPSHOT_REPLAY_MS);
}

static void quick_entries_and_idle_time_bring_none(void **state)
{
    struct toy_cluster *cluster = *state;
    toy_await(cluster, write_many(cluster, 1000, 1));
    sim_world_run(cluster->world, 60000);
    toy_commit(cluster, 0);
    assert_int_equal(toy_status(cluster, 0)->snapshots.written, 0);
}

static void a_backlog_cannot_outrun_the_snapshots(void **state)
{
    struct toy_cluster *cluster = *state;
    set_job_delay(cluster, 20);
    assert_in_range(longest_replay_until(cluster, write_many(cluster, 800, 44)) * 44, 1,
                    RESTART_MS);
}

/* The holds add up to far more than the request timeout. */
static void each_very_slow_entry_gets_its_own_snapshot_and_nobody_times_out(void **state)
{
    struct toy_cluster *cluster = *state;
    toy_await(cluster, toy_snapshot(cluster, 0));
    set_job_delay(cluster, 50);
    assert_int_equal(longest_replay_until(cluster, write_many(cluster, 40, SLOW_MS)), 1);
}

static void a_slow_entry_behind_a_snapshot_is_saved_before_the_next(void **state)
{
    struct toy_cluster *cluster = *state;
    toy_await(cluster, toy_snapshot(cluster, 0));
    set_job_delay(cluster, 50);
    const struct replication_status *status = toy_status(cluster, 0);
    uint64_t first_index = status->applied_index + 1;
    cluster->nodes[0].next_apply_takes_ms = SNAPSHOT_REPLAY_MS;
    struct toy_request *last = write_many(cluster, 4, 0);
    while (status->applied_index < first_index)
        sim_world_step(cluster->world, NEVER);
    cluster->nodes[0].each_apply_takes_ms = SLOW_MS;
    while (last->result == TOY_OPEN && sim_world_step(cluster->world, NEVER))
        assert_in_range(status->applied_index - MAX(status->snapshot_index, first_index), 0, 1);
    assert_int_equal(last->result, TOY_DONE);
}

static void a_node_that_is_killed_again_and_again_gets_through_its_log(void **state)
{
    struct toy_cluster *cluster = *state;
    struct sim_node *node = toy_node(cluster, 0);
    toy_await(cluster, write_many(cluster, 800, 0));
    uint64_t last_index = toy_status(cluster, 0)->applied_index;
    int starts = 0;
    do {
        assert_in_range(++starts, 1, 800 * 44 / SNAPSHOT_REPLAY_MS + 1);
        sim_node_crash(node, SIM_KILL);
        toy_start(cluster, 0);
        cluster->nodes[0].each_apply_takes_ms = 44;
        uint64_t kill_ms = node->machine.worked_ms + RESTART_MS;
        while (node->machine.worked_ms < kill_ms &&
               toy_status(cluster, 0)->applied_index < last_index)
            sim_world_step(cluster->world, NEVER);
    } while (toy_status(cluster, 0)->applied_index < last_index);
    assert_true(starts > 1);
}

static void a_snapshot_that_fails_holds_nothing_up_and_is_tried_again(void **state)
{
    struct toy_cluster *cluster = *state;
    uint64_t start_us = cluster->world->clock.now_us;
    struct toy_request *last = commit_slow_writes(cluster);
    sim_disk_set_capacity(toy_node(cluster, 0)->disk, 0);
    longest_replay_until(cluster, last);
    assert_in_range(cluster->world->clock.now_us - start_us, 0, 100 * US_PER_MS);
    assert_true(toy_status(cluster, 0)->snapshots.failed > 0);

    sim_disk_set_capacity(toy_node(cluster, 0)->disk, UINT64_MAX);
    sim_world_run(cluster->world, 6000);
    assert_int_equal(entries_to_replay(cluster), 0);
}

static void a_stuck_snapshot_holds_entries_once_and_not_for_long(void **state)
{
    struct toy_cluster *cluster = *state;
    uint64_t start_us = cluster->world->clock.now_us;
    struct toy_request *last = commit_slow_writes(cluster);
    set_job_delay(cluster, 60000);
    assert_in_range(longest_replay_until(cluster, last), 10, 20);
    assert_in_range(cluster->world->clock.now_us - start_us, 900 * US_PER_MS, 1100 * US_PER_MS);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(small_slow_entries_bring_a_snapshot_every_two_seconds),
        TEST(quick_entries_and_idle_time_bring_none),
        TEST(a_backlog_cannot_outrun_the_snapshots),
        TEST(each_very_slow_entry_gets_its_own_snapshot_and_nobody_times_out),
        TEST(a_slow_entry_behind_a_snapshot_is_saved_before_the_next),
        TEST(a_node_that_is_killed_again_and_again_gets_through_its_log),
        TEST(a_snapshot_that_fails_holds_nothing_up_and_is_tried_again),
        TEST(a_stuck_snapshot_holds_entries_once_and_not_for_long),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
