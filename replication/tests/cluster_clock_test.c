/* What the wall clocks can and cannot do to log time. cluster-tests/sim has more, under faults. */
#include "replication/replica/health/cluster_clock.h"
#include "replication/tests/toy_scene.h"

enum {
    SETTLE_MS = 3000,
    HOUR_MS = 3600 * 1000,
    ACCEPTANCE_MS = CLOCK_HOLDOVER_MS + SETTLE_MS,
};

static void set_clock(const struct scene *scene, int node, int64_t error_ms)
{
    toy_node(scene->cluster, node)->machine.wall_error_ms = error_ms;
}

static void set_clocks(const struct scene *scene, int64_t error_ms)
{
    for (int node = 0; node < 3; node++)
        set_clock(scene, node, error_ms);
}

static int64_t error_of_next_stamp(const struct scene *scene)
{
    int64_t time_ms = toy_commit(scene->cluster, toy_leader(scene->cluster))->time_ms;
    return time_ms - sim_true_wall_ms(&scene->world->clock);
}

static void assert_stamps_are_off_by(const struct scene *scene, int64_t error_ms)
{
    assert_in_range(error_ms - error_of_next_stamp(scene), 0, HEARTBEAT_MS);
}

static void kill_all(const struct scene *scene)
{
    for (int node = 0; node < 3; node++)
        sim_node_crash(toy_node(scene->cluster, node), SIM_KILL);
}

static void restart_all_at(const struct scene *scene, int64_t error_ms)
{
    kill_all(scene);
    set_clocks(scene, error_ms);
    for (int node = 0; node < 3; node++)
        toy_start(scene->cluster, node);
    sim_world_run(scene->world, SETTLE_MS);
}

static void make_leader(const struct scene *scene, int node)
{
    struct toy_cluster *cluster = scene->cluster;
    toy_await(cluster, toy_change(cluster, node, CHANGE_LEAD, node));
    assert_int_equal(toy_leader(cluster), node);
}

static void a_step_counts_only_once_it_has_lasted_a_minute(void **state)
{
    struct scene *scene = *state;
    static const int64_t errors_ms[] = {0, HOUR_MS, -HOUR_MS, 0};
    for (size_t i = 1; i < sizeof errors_ms / sizeof *errors_ms; i++) {
        set_clocks(scene, errors_ms[i]);
        sim_world_run(scene->world, 60000);
        assert_stamps_are_off_by(scene, errors_ms[i - 1]);
        sim_world_run(scene->world, ACCEPTANCE_MS - 60000);
        assert_stamps_are_off_by(scene, errors_ms[i]);
    }
}

static void a_short_step_does_not_slip_in_at_the_end_of_a_lasting_one(void **state)
{
    struct scene *scene = *state;
    set_clocks(scene, 5000);
    sim_world_run(scene->world, CLOCK_HOLDOVER_MS - 1000);
    set_clocks(scene, HOUR_MS);
    sim_world_run(scene->world, SETTLE_MS);
    assert_stamps_are_off_by(scene, 0);
}

static void a_voter_that_dies_during_a_step_does_not_make_it_last(void **state)
{
    struct scene *scene = *state;
    set_clocks(scene, HOUR_MS);
    sim_world_run(scene->world, 300);
    sim_node_crash(toy_node(scene->cluster, scene->second), SIM_KILL);
    set_clock(scene, scene->first, 0); /* the leader's stays wrong */
    sim_world_run(scene->world, ACCEPTANCE_MS);
    assert_stamps_are_off_by(scene, 0);
}

static void a_node_that_missed_a_lasting_step_takes_the_leaders_time(void **state)
{
    struct scene *scene = *state;
    scene_cut_off(scene, scene->first);
    set_clocks(scene, -HOUR_MS);
    sim_world_run(scene->world, ACCEPTANCE_MS);
    sim_network_unblock_all(scene->network);
    sim_world_run(scene->world, SETTLE_MS);
    make_leader(scene, scene->first);
    assert_stamps_are_off_by(scene, -HOUR_MS);
}

static void a_node_that_starts_during_a_step_leads_with_the_right_time(void **state)
{
    struct scene *scene = *state;
    set_clocks(scene, HOUR_MS);
    sim_node_crash(toy_node(scene->cluster, scene->first), SIM_KILL);
    toy_start(scene->cluster, scene->first);
    sim_world_run(scene->world, SETTLE_MS);
    make_leader(scene, scene->first);
    assert_stamps_are_off_by(scene, 0);
}

static void one_clock_that_is_behind_after_a_restart_of_all_rewinds_nothing(void **state)
{
    struct scene *scene = *state;
    int64_t before_ms = toy_commit(scene->cluster, scene->leader)->time_ms;
    kill_all(scene);
    set_clock(scene, 0, -HOUR_MS);
    toy_start(scene->cluster, 0);
    toy_start(scene->cluster, 1);
    sim_world_run(scene->world, SETTLE_MS);
    assert_int_equal(toy_commit(scene->cluster, 0)->time_ms, before_ms);
    toy_start(scene->cluster, 2);
    sim_world_run(scene->world, SETTLE_MS);
    assert_stamps_are_off_by(scene, 0);
}

static void messages_that_queue_up_do_not_hold_log_time_back(void **state)
{
    struct scene *scene = *state;
    struct sim_route *first = &scene->network->routes[scene->first][scene->leader];
    struct sim_route *second = &scene->network->routes[scene->second][scene->leader];
    struct sim_delay usual = first->delay;
    for (uint64_t delay_us = 0; delay_us < 900 * US_PER_MS; delay_us += 10 * US_PER_MS) {
        first->delay = second->delay = (struct sim_delay){delay_us, delay_us + 1};
        sim_world_run(scene->world, HEARTBEAT_MS);
    }
    first->delay = second->delay = usual;
    sim_world_run(scene->world, SETTLE_MS);
    assert_stamps_are_off_by(scene, 0);
}

static bool never(struct state_machine *machine)
{
    (void)machine;
    return false;
}

static void log_time_is_rewound_with_a_warning_once_the_state_machine_allows(void **state)
{
    struct scene *scene = *state;
    restart_all_at(scene, HOUR_MS);
    assert_stamps_are_off_by(scene, HOUR_MS);
    restart_all_at(scene, 0);
    for (int node = 0; node < 3; node++)
        scene->cluster->nodes[node].machine.may_rewind = never;
    assert_true(error_of_next_stamp(scene) > HOUR_MS / 2);
    sim_world_run(scene->world, SETTLE_MS);

    const struct sim_machine *machine =
        &toy_node(scene->cluster, toy_leader(scene->cluster))->machine;
    uint64_t warning_count = machine->warning_count;
    for (int node = 0; node < 3; node++)
        scene->cluster->nodes[node].machine.may_rewind = NULL;
    assert_stamps_are_off_by(scene, 0);
    assert_int_equal(machine->warning_count, warning_count + 1);
}

static void log_time_is_never_rewound_at_version_1(void **state)
{
    (void)state;
    struct scene scene = {.cluster = toy_create(toy_options())};
    scene.world = scene.cluster->world;
    set_clocks(&scene, HOUR_MS);
    toy_node(scene.cluster, 0)->max_cluster_version = 1;
    for (int node = 0; node < 3; node++)
        toy_start(scene.cluster, node);
    toy_settle(scene.cluster, SETTLE_MS);
    restart_all_at(&scene, 0);
    assert_true(error_of_next_stamp(&scene) > HOUR_MS / 2);

    toy_node(scene.cluster, 0)->max_cluster_version = 0;
    restart_all_at(&scene, 0);
    assert_stamps_are_off_by(&scene, 0);
    toy_destroy(scene.cluster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(a_step_counts_only_once_it_has_lasted_a_minute),
        SCENE_TEST(a_short_step_does_not_slip_in_at_the_end_of_a_lasting_one),
        SCENE_TEST(a_voter_that_dies_during_a_step_does_not_make_it_last),
        SCENE_TEST(a_node_that_missed_a_lasting_step_takes_the_leaders_time),
        SCENE_TEST(a_node_that_starts_during_a_step_leads_with_the_right_time),
        SCENE_TEST(one_clock_that_is_behind_after_a_restart_of_all_rewinds_nothing),
        SCENE_TEST(messages_that_queue_up_do_not_hold_log_time_back),
        SCENE_TEST(log_time_is_rewound_with_a_warning_once_the_state_machine_allows),
        cmocka_unit_test(log_time_is_never_rewound_at_version_1),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
