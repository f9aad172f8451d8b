/* What a leader stamps entries with, whatever it knows of its own memory. */
#include "replication/raft/consensus.h"
#include "replication/tests/toy_scene.h"

enum {
    LIMIT = 8000,
    ROOM = LIMIT + LIMIT / 8 - TOY_USED_BYTES,
};

static void set_limit(const struct scene *scene, uint64_t limit)
{
    scene->cluster->memory_limit = limit;
    for (int node = 0; node < scene->world->options.node_count; node++) {
        scene->cluster->nodes[node].memory_limit = limit;
        sim_loop_wake(&toy_node(scene->cluster, node)->applier_loop);
    }
    sim_world_run(scene->world, 2 * HEARTBEAT_MS);
}

/* Negative if the ceiling is already passed, or if there is none. */
static int64_t room_of(const struct toy_request *write)
{
    return (int64_t)(write->memory.charge_ceiling - write->charged_bytes) - 1;
}

/* As a long read does. The node's Raft goes on. */
static void stall_applier(const struct scene *scene, int node)
{
    static const uint64_t for_ever_us = NEVER / 2;
    toy_node(scene->cluster, node)->applier_loop.turn_timer.paused_until_us = &for_ever_us;
}

static void write_many(const struct scene *scene, int node, int count)
{
    for (int i = 0; i < count; i++)
        toy_commit(scene->cluster, node);
}

static void a_stalled_leader_goes_by_what_a_follower_reports(void **state)
{
    struct scene *scene = *state;
    set_limit(scene, LIMIT);
    stall_applier(scene, scene->leader);
    write_many(scene, scene->first, 200);
    sim_world_run(scene->world, 3 * HEARTBEAT_MS);
    assert_int_equal(room_of(toy_commit(scene->cluster, scene->first)), ROOM);

    scene->cluster->nodes[scene->first].used_bytes = LIMIT;
    scene->cluster->nodes[scene->second].used_bytes = LIMIT;
    sim_world_run(scene->world, 3 * HEARTBEAT_MS);
    assert_true(toy_commit(scene->cluster, scene->first)->memory.over_limit);
}

static void a_leader_that_keeps_up_goes_by_its_own_use(void **state)
{
    struct scene *scene = *state;
    scene->cluster->nodes[scene->first].used_bytes = 1 << 30;
    set_limit(scene, 1 << 30);
    for (int i = 0; i < 500; i++)
        assert_false(toy_commit(scene->cluster, scene->first)->memory.over_limit);
}

static void after_a_restart_writes_wait_for_the_replay_and_get_a_fresh_ceiling(void **state)
{
    (void)state;
    for (uint32_t version = 1; version <= CLUSTER_VERSION_NEWEST; version++) {
        struct sim_options options = toy_options();
        options.node_count = 1;
        struct toy_cluster *cluster = toy_create(options);
        toy_node(cluster, 0)->max_cluster_version = version;
        cluster->memory_limit = LIMIT;
        toy_start(cluster, 0);
        assert_int_equal(room_of(toy_commit(cluster, 0)), ROOM);
        for (int i = 0; i < 1000; i++)
            toy_commit(cluster, 0);

        sim_node_crash(toy_node(cluster, 0), SIM_KILL);
        toy_start(cluster, 0);
        assert_int_equal(room_of(toy_commit(cluster, 0)), ROOM);
        toy_destroy(cluster);
    }
}

static void a_leader_that_never_ends_its_replay_still_stamps_a_ceiling(void **state)
{
    struct scene *scene = *state;
    set_limit(scene, LIMIT);
    write_many(scene, scene->leader, 200);
    sim_node_crash(toy_node(scene->cluster, scene->first), SIM_KILL);
    toy_start(scene->cluster, scene->first);
    sim_world_run(scene->world, 1);
    stall_applier(scene, scene->first);
    assert_int_equal(scene->cluster->nodes[scene->first].count, 0);
    sim_world_run(scene->world, 1000);

    struct toy_request *transfer =
        toy_change(scene->cluster, scene->leader, CHANGE_LEAD, scene->first);
    assert_int_equal(toy_await(scene->cluster, transfer), TOY_DONE);
    assert_int_equal(room_of(toy_commit(scene->cluster, scene->second)), ROOM);
}

/* These charges are too small a share of the limit to be reported at once. */
static void an_idle_cluster_has_no_stale_charges(void **state)
{
    struct scene *scene = *state;
    set_limit(scene, 1000 * LIMIT);
    write_many(scene, scene->leader, 20);
    sim_world_run(scene->world, MEMORY_REPORT_MS + 1);
    assert_int_equal(room_of(toy_commit(scene->cluster, scene->leader)),
                     1000 * (LIMIT + LIMIT / 8) - TOY_USED_BYTES);
}

/* The seeds differ in which of a follower's two connections is the faster. */
static void a_new_limit_holds_for_the_next_write_through_its_node(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct sim_options options = toy_options();
        options.seed = seed;
        struct scene scene = scene_of(options);
        int node = seed % 4 == 0 ? scene.leader : scene.first;
        write_many(&scene, node, 100);
        sim_world_run(scene.world, MEMORY_REPORT_MS + 1);
        scene.cluster->nodes[node].memory_limit = LIMIT;
        assert_int_equal(room_of(toy_commit(scene.cluster, node)), ROOM);
        toy_destroy(scene.cluster);
    }
}

static void a_follower_s_new_limit_waits_for_no_heartbeat(void **state)
{
    struct scene *scene = *state;
    for (uint64_t limit = TOY_USED_BYTES; limit < TOY_USED_BYTES + 10; limit++) {
        scene->cluster->nodes[scene->first].memory_limit = limit;
        sim_loop_wake(&toy_node(scene->cluster, scene->first)->applier_loop);
        sim_world_run(scene->world, 2);
        assert_int_equal(toy_status(scene->cluster, scene->leader)->memory_limit, limit);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(a_stalled_leader_goes_by_what_a_follower_reports),
        SCENE_TEST(a_leader_that_keeps_up_goes_by_its_own_use),
        cmocka_unit_test(after_a_restart_writes_wait_for_the_replay_and_get_a_fresh_ceiling),
        SCENE_TEST(a_leader_that_never_ends_its_replay_still_stamps_a_ceiling),
        SCENE_TEST(an_idle_cluster_has_no_stale_charges),
        cmocka_unit_test(a_new_limit_holds_for_the_next_write_through_its_node),
        SCENE_TEST(a_follower_s_new_limit_waits_for_no_heartbeat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
