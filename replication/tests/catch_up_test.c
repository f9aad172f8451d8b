/* Snapshots being taken, shipped and installed, on a simulated cluster. */
#include "replication/raft/consensus.h"
#include "replication/tests/toy_scene.h"

/* Leaves the second follower down, and behind the leader's log. */
static void leave_behind(const struct scene *scene)
{
    sim_node_crash(toy_node(scene->cluster, scene->second), SIM_KILL);
    for (int i = 0; i < 5; i++)
        toy_commit(scene->cluster, scene->leader);
    struct toy_request *snapshot = toy_snapshot(scene->cluster, scene->leader);
    assert_int_equal(toy_await(scene->cluster, snapshot), TOY_DONE);
}

static void one_slow_snapshot_is_enough_while_writes_and_snapshots_go_on(void **state)
{
    struct scene *scene = *state;
    struct sim_route *route = &scene->network->routes[scene->leader][scene->second];
    scene->cluster->snapshot_padding = 2 << 20;
    leave_behind(scene);
    scene->cluster->snapshot_padding = 0;
    route->bytes_per_ms = 1000;
    route->bytes_sent = 0;
    toy_start(scene->cluster, scene->second);
    for (int i = 0; i < 15; i++) {
        sim_world_run(scene->world, 200);
        toy_commit(scene->cluster, scene->first);
        toy_snapshot(scene->cluster, scene->leader);
    }
    toy_settle(scene->cluster, HEARTBEAT_MS);
    assert_int_equal(scene->cluster->nodes[scene->second].loads, 1);
    assert_in_range(route->bytes_sent, 2 << 20, 3 << 20);
}

static void a_node_may_lose_power_at_any_step_of_an_install(void **state)
{
    (void)state;
    for (uint64_t operations = 0, survived = false; !survived; operations++) {
        struct scene scene = scene_of(toy_options());
        struct sim_node *node = toy_node(scene.cluster, scene.second);
        leave_behind(&scene);
        toy_start(scene.cluster, scene.second);
        sim_node_doom(node, SIM_POWER_LOSS, operations);
        sim_world_run(scene.world, 3 * HEARTBEAT_MS);
        survived = sim_node_is_up(node);
        sim_node_crash(node, SIM_POWER_LOSS);
        toy_start(scene.cluster, scene.second);
        toy_settle(scene.cluster, 1000);
        assert_true(scene.cluster->nodes[scene.second].loads > 0);
        toy_destroy(scene.cluster);
    }
}

/* The seeds differ in which links go. No new connection can be made for a while. */
static void a_snapshot_transfer_starts_again_after_either_link_was_down(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 24; seed++) {
        struct sim_options options = toy_options();
        options.seed = seed;
        struct scene scene = scene_of(options);
        struct sim_port *ports = scene.network->ports;
        scene.cluster->snapshot_padding = 200 << 10;
        leave_behind(&scene);
        scene.network->routes[scene.leader][scene.second].bytes_per_ms = 1000;
        toy_start(scene.cluster, scene.second);
        sim_world_run(scene.world, 3 * HEARTBEAT_MS);
        ports[scene.leader].silent = ports[scene.second].silent = true;
        sim_network_reset(scene.network, scene.leader, scene.second, 50);
        sim_world_run(scene.world, 2 * ELECTION_TIMEOUT_MS);
        ports[scene.leader].silent = ports[scene.second].silent = false;
        toy_settle(scene.cluster, 2 * TOY_TIMEOUT_MS);
        toy_destroy(scene.cluster);
    }
}

static void a_snapshot_waits_until_the_log_under_it_is_durable(void **state)
{
    struct scene *scene = *state;
    struct sim_disk *disk = toy_node(scene->cluster, scene->first)->disk;
    sim_disk_set_capacity(disk, sim_disk_bytes_used(disk) + 10000);
    struct toy_request *write = toy_write(scene->cluster, scene->first, 100000);
    assert_int_equal(toy_await(scene->cluster, write), TOY_DONE);
    sim_world_run(scene->world, 10);
    struct toy_request *snapshot = toy_snapshot(scene->cluster, scene->first);
    sim_world_run(scene->world, 500);
    assert_int_equal(snapshot->result, TOY_OPEN);
    sim_disk_set_capacity(disk, UINT64_MAX);
    assert_int_equal(toy_await(scene->cluster, snapshot), TOY_DONE);
}

static void a_snapshot_that_an_install_overtakes_is_dropped(void **state)
{
    struct scene *scene = *state;
    struct sim_node *node = toy_node(scene->cluster, scene->second);
    scene_cut_off(scene, scene->second);
    sim_world_run(scene->world, 10);
    scene_set_job_delay(scene, scene->second, 3000);
    struct toy_request *snapshot = toy_snapshot(scene->cluster, scene->second);
    sim_world_run(scene->world, 1);
    scene_set_job_delay(scene, scene->second, 1);
    toy_commit(scene->cluster, scene->leader);
    toy_commit(scene->cluster, scene->leader);
    toy_await(scene->cluster, toy_snapshot(scene->cluster, scene->leader));
    sim_network_unblock_all(scene->network);
    assert_int_equal(toy_await(scene->cluster, snapshot), TOY_DONE);
    assert_int_equal(scene->cluster->nodes[scene->second].loads, 1);

    sim_world_run(scene->world, 3000);
    sim_node_crash(node, SIM_KILL);
    toy_start(scene->cluster, scene->second);
    toy_settle(scene->cluster, 1000);
}

static void the_first_entry_alone_makes_no_snapshot(void **state)
{
    (void)state;
    struct toy_cluster *cluster = toy_create(toy_options());
    for (int node = 0; node < 3; node++)
        toy_start(cluster, node);
    while (toy_status(cluster, 0)->cluster_id == 0)
        sim_world_step(cluster->world, NEVER);
    sim_world_run(cluster->world, HEARTBEAT_MS); /* too short for an election */
    assert_int_equal(toy_status(cluster, 0)->applied_index, 1);
    assert_int_equal(toy_await(cluster, toy_snapshot(cluster, 0)), TOY_REFUSED);
    toy_destroy(cluster);
}

static void the_log_on_disk_stays_bounded_while_a_member_is_down(void **state)
{
    (void)state;
    struct sim_options options = toy_options();
    options.applier.snapshot_log_size = options.segment_size;
    struct scene scene = scene_of(options);
    sim_node_crash(toy_node(scene.cluster, scene.second), SIM_KILL);
    for (int i = 0; i < 500; i++)
        toy_await(scene.cluster, toy_write(scene.cluster, scene.leader, 2000));
    assert_in_range(sim_disk_bytes_used(toy_node(scene.cluster, scene.leader)->disk), 0,
                    10 * options.segment_size);
    toy_destroy(scene.cluster);
}

/* A snapshot would pass over the writes of its clients, and they would get errors. */
static void a_follower_just_behind_a_new_leaders_snapshot_catches_up_from_the_log(void **state)
{
    struct scene *scene = *state;
    sim_network_block(scene->network, scene->leader, scene->second, NEVER);
    struct toy_request *write = toy_write(scene->cluster, scene->second, 0);
    for (int i = 0; i < 3; i++)
        toy_commit(scene->cluster, scene->first);
    toy_await(scene->cluster, toy_snapshot(scene->cluster, scene->first));
    sim_node_crash(toy_node(scene->cluster, scene->leader), SIM_KILL);
    assert_int_equal(toy_await(scene->cluster, write), TOY_DONE);
    assert_int_equal(scene->cluster->nodes[scene->second].loads, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(one_slow_snapshot_is_enough_while_writes_and_snapshots_go_on),
        cmocka_unit_test(a_node_may_lose_power_at_any_step_of_an_install),
        cmocka_unit_test(a_snapshot_transfer_starts_again_after_either_link_was_down),
        SCENE_TEST(a_snapshot_waits_until_the_log_under_it_is_durable),
        SCENE_TEST(a_snapshot_that_an_install_overtakes_is_dropped),
        cmocka_unit_test(the_first_entry_alone_makes_no_snapshot),
        cmocka_unit_test(the_log_on_disk_stays_bounded_while_a_member_is_down),
        SCENE_TEST(a_follower_just_behind_a_new_leaders_snapshot_catches_up_from_the_log),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
