/* Nodes that stop, crash, lose a write, run out of space or go wrong, on a simulated cluster. */
#include <errno.h>

#include "proto/base/memory.h"
#include "replication/raft/consensus.h"
#include "replication/storage/files.h"
#include "replication/tests/toy_scene.h"

static void nobody_is_elected_on_a_vote_that_is_not_yet_durable(void **state)
{
    struct scene *scene = *state;
    sim_world_run(scene->world, 500);
    scene_set_job_delay(scene, scene->second, 1000);
    sim_node_crash(toy_node(scene->cluster, scene->leader), SIM_KILL);
    sim_world_run(scene->world, 1000);
    assert_int_equal(toy_leader(scene->cluster), NO_PEER);
}

/* Cuts the power, and damages the last write to the log, which has not been sealed yet. */
static void tear_last_write(const struct scene *scene, int number, const struct toy_request *write)
{
    struct sim_node *node = toy_node(scene->cluster, number);
    sim_node_crash(node, SIM_POWER_LOSS);
    for (size_t i = 0; i < sim_disk_file_count(node->disk); i++) {
        const char *name = sim_disk_file_name(node->disk, i);
        struct slice bytes = sim_disk_file_bytes(node->disk, name);
        const char *found = memmem(bytes.data, bytes.size, &write, sizeof(struct toy_request *));
        if (found != NULL) {
            sim_disk_flip_bit(node->disk, name, 8 * (uint64_t)(found - bytes.data));
            return;
        }
    }
    fail_msg("the write is not on the disk");
}

static void a_node_that_lost_an_acknowledged_write_waits_for_one_that_has_it(void **state)
{
    struct scene *scene = *state;
    scene_cut_off(scene, scene->second);
    struct toy_request *write = toy_commit(scene->cluster, scene->leader);
    tear_last_write(scene, scene->first, write);
    sim_node_crash(toy_node(scene->cluster, scene->leader), SIM_KILL);
    sim_network_unblock_all(scene->network);
    toy_start(scene->cluster, scene->first);
    sim_world_run(scene->world, 4000);
    assert_int_equal(toy_leader(scene->cluster), NO_PEER);

    toy_start(scene->cluster, scene->leader);
    toy_settle(scene->cluster, 3000);

    /* Once it has caught up, it votes like any other. */
    sim_node_crash(toy_node(scene->cluster, scene->leader), SIM_KILL);
    toy_settle(scene->cluster, 3000);
}

static void a_cluster_comes_back_from_the_same_write_torn_on_every_node(void **state)
{
    struct scene *scene = *state;
    sim_world_run(scene->world, 500);
    for (int node = 0; node < 3; node++)
        scene_set_job_delay(scene, node, 10);
    struct toy_request *write = toy_write(scene->cluster, scene->leader, 0);
    sim_world_run(scene->world, 15);
    for (int node = 0; node < 3; node++)
        tear_last_write(scene, node, write);
    for (int node = 0; node < 3; node++) {
        toy_start(scene->cluster, node);
        assert_int_equal(toy_node(scene->cluster, node)->machine.warning_count, 1);
    }
    toy_settle(scene->cluster, 3000);
    assert_false(write->applied);
}

static void a_cluster_that_restarts_waits_for_no_election_timeout(void **state)
{
    struct scene *scene = *state;
    for (int node = 0; node < 3; node++)
        sim_node_crash(toy_node(scene->cluster, node), SIM_KILL);
    for (int node = 0; node < 3; node++)
        toy_start(scene->cluster, node);
    toy_settle(scene->cluster, ELECTION_TIMEOUT_MS / 2);
}

static void a_leader_that_stops_under_load_hands_over_without_an_error(void **state)
{
    struct scene *scene = *state;
    struct toy_cluster *cluster = scene->cluster;
    scene_set_job_delay(scene, scene->first, 3);
    scene_set_job_delay(scene, scene->second, 2);
    uint64_t term = toy_status(cluster, scene->leader)->term;
    for (int i = 0; i < 100; i++) {
        toy_write(cluster, i < 10 ? scene->leader : scene->first, 0);
        if (i == 9)
            toy_stop(cluster, scene->leader);
        sim_world_run(scene->world, 1);
    }
    assert_false(sim_node_is_up(toy_node(cluster, scene->leader)));
    assert_string_equal(cluster->nodes[scene->leader].failure.text, "");
    assert_int_equal(toy_status(cluster, scene->first)->term, term + 1);
    sim_world_run(scene->world, HEARTBEAT_MS);
    for (const struct toy_request *each = cluster->newest; each->serial > 10; each = each->older)
        assert_int_equal(each->result, TOY_DONE);
}

static void assert_stops_with_nothing_open(const struct scene *scene, int node)
{
    const struct toy_request *before = scene->cluster->newest;
    scene->cluster->nodes[node].writes_each_turn = true;
    toy_write(scene->cluster, node, 0);
    sim_world_run(scene->world, 2 * TOY_TIMEOUT_MS);
    assert_true(scene->cluster->nodes[node].stopped);
    for (const struct toy_request *each = scene->cluster->newest; each != before;
         each = each->older)
        assert_int_not_equal(each->result, TOY_OPEN);
}

static void a_node_whose_disk_fails_stops_though_requests_keep_coming(void **state)
{
    struct scene *scene = *state;
    sim_disk_fail_sync_after(toy_node(scene->cluster, scene->first)->disk, 0);
    assert_stops_with_nothing_open(scene, scene->first);
    assert_int_equal(scene->cluster->nodes[scene->first].failure.code, EIO);
}

static void a_node_that_is_told_to_stop_does_though_requests_keep_coming(void **state)
{
    struct scene *scene = *state;
    toy_node(scene->cluster, scene->first)->machine.mail_delay = (struct sim_delay){5000, 5000};
    toy_stop(scene->cluster, scene->first);
    assert_stops_with_nothing_open(scene, scene->first);
}

static void fill_disk(const struct scene *scene, int node)
{
    struct sim_disk *disk = toy_node(scene->cluster, node)->disk;
    sim_disk_set_capacity(disk, sim_disk_bytes_used(disk));
}

static void full_disks_hold_writes_up_until_there_is_space(void **state)
{
    struct scene *scene = *state;
    for (int node = 0; node < 3; node++)
        fill_disk(scene, node);
    struct toy_request *write = toy_write(scene->cluster, scene->first, 100000);
    assert_int_equal(toy_await(scene->cluster, write), TOY_UNKNOWN);
    assert_false(write->applied);
    struct toy_request *snapshot = toy_snapshot(scene->cluster, scene->first);
    assert_int_equal(toy_await(scene->cluster, snapshot), TOY_REFUSED);
    assert_int_equal(toy_await(scene->cluster, toy_read(scene->cluster, 0)), TOY_DONE);
    assert_int_equal(toy_node(scene->cluster, scene->leader)->machine.warning_count, 1);

    for (int node = 0; node < 3; node++) {
        uint64_t start_ms = scene_now_ms(scene);
        write = toy_write(scene->cluster, node, 0);
        assert_int_equal(toy_await(scene->cluster, write), TOY_REFUSED);
        assert_in_range(scene_now_ms(scene) - start_ms, 0, HEARTBEAT_MS);
        assert_true(toy_status(scene->cluster, node)->out_of_space);
    }

    for (int node = 0; node < 3; node++)
        sim_disk_set_capacity(toy_node(scene->cluster, node)->disk, UINT64_MAX);
    toy_settle(scene->cluster, 500);
}

static void a_leader_with_a_full_disk_hands_over_and_no_write_fails(void **state)
{
    struct scene *scene = *state;
    fill_disk(scene, scene->leader);
    for (int i = 0; i < 200; i++) {
        struct toy_request *write = toy_write(scene->cluster, scene->second, 400000);
        assert_int_equal(toy_await(scene->cluster, write), TOY_DONE);
    }
    assert_int_not_equal(toy_leader(scene->cluster), scene->leader);

    /* By now it cannot even keep up in memory, and tells its own clients so. */
    assert_int_equal(toy_await(scene->cluster, toy_write(scene->cluster, scene->leader, 0)),
                     TOY_REFUSED);
    sim_disk_set_capacity(toy_node(scene->cluster, scene->leader)->disk, UINT64_MAX);
    toy_settle(scene->cluster, 5000);
}

static void a_node_whose_data_differs_from_the_majority_never_serves_it_again(void **state)
{
    struct scene *scene = *state;
    struct toy_node *toy = &scene->cluster->nodes[scene->leader];
    toy->digest_error = 1;
    toy_commit(scene->cluster, scene->first);
    sim_world_run(scene->world, 500);
    assert_true(toy->stopped);
    assert_non_null(strstr(toy->failure.text, "differs from that of the cluster's majority"));
    toy_settle(scene->cluster, 1000);

    toy_start(scene->cluster, scene->leader);
    assert_int_equal(toy_await(scene->cluster, toy_read(scene->cluster, scene->leader)),
                     TOY_REFUSED);
}

static void nodes_that_differ_with_no_majority_to_decide_only_warn(void **state)
{
    struct scene *scene = *state;
    scene->cluster->nodes[scene->first].digest_error = 1;
    scene->cluster->nodes[scene->second].digest_error = 2;
    toy_commit(scene->cluster, scene->first);
    sim_world_run(scene->world, 10000);
    for (int node = 0; node < 3; node++) {
        assert_true(sim_node_is_up(toy_node(scene->cluster, node)));
        assert_int_equal(toy_node(scene->cluster, node)->machine.warning_count, 1);
    }
}

static void flip_middle_bit(struct sim_disk *disk, const char *name)
{
    sim_disk_flip_bit(disk, name, 4 * sim_disk_file_bytes(disk, name).size);
}

static void cut_in_half(struct sim_disk *disk, const char *name)
{
    sim_disk_truncate(disk, name, sim_disk_file_bytes(disk, name).size / 2);
}

static void a_leader_replaces_a_damaged_snapshot_that_a_follower_needs(void **state)
{
    (void)state;
    void (*const damages[])(struct sim_disk *, const char *) = {flip_middle_bit, cut_in_half,
                                                                sim_disk_delete};
    for (size_t i = 0; i < COUNT_OF(damages); i++) {
        struct scene scene = scene_of(toy_options());
        struct toy_cluster *cluster = scene.cluster;
        cluster->snapshot_padding = 100000;
        sim_node_crash(toy_node(cluster, scene.first), SIM_KILL);
        for (int write = 0; write < 10; write++)
            toy_commit(cluster, scene.leader);
        assert_int_equal(toy_await(cluster, toy_snapshot(cluster, scene.leader)), TOY_DONE);
        uint64_t index = toy_status(cluster, scene.leader)->snapshot_index;
        damages[i](toy_node(cluster, scene.leader)->disk, snapshot_file_name(index).text);

        toy_start(cluster, scene.first);
        sim_world_run(scene.world, 3000);
        assert_true(toy_status(cluster, scene.first)->snapshot_index > index);
        toy_destroy(cluster);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(nobody_is_elected_on_a_vote_that_is_not_yet_durable),
        SCENE_TEST(a_node_that_lost_an_acknowledged_write_waits_for_one_that_has_it),
        SCENE_TEST(a_cluster_comes_back_from_the_same_write_torn_on_every_node),
        SCENE_TEST(a_cluster_that_restarts_waits_for_no_election_timeout),
        SCENE_TEST(a_leader_that_stops_under_load_hands_over_without_an_error),
        SCENE_TEST(a_node_whose_disk_fails_stops_though_requests_keep_coming),
        SCENE_TEST(a_node_that_is_told_to_stop_does_though_requests_keep_coming),
        SCENE_TEST(full_disks_hold_writes_up_until_there_is_space),
        SCENE_TEST(a_leader_with_a_full_disk_hands_over_and_no_write_fails),
        SCENE_TEST(a_node_whose_data_differs_from_the_majority_never_serves_it_again),
        SCENE_TEST(nodes_that_differ_with_no_majority_to_decide_only_warn),
        cmocka_unit_test(a_leader_replaces_a_damaged_snapshot_that_a_follower_needs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
