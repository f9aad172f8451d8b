/* Writes and reads on a simulated cluster. The toy itself fails a test if a write is lost or
 * doubled, or a read is stale. */
#include "replication/raft/consensus.h"
#include "replication/tests/toy_scene.h"

enum {
    HOUR_MS = 3600000
};

static void a_write_whose_leader_dies_at_any_moment_is_applied_once(void **state)
{
    (void)state;
    for (uint64_t delay_us = 0; delay_us < 3000; delay_us += 150) {
        struct scene scene = scene_of(toy_options());
        struct toy_request *write = toy_write(scene.cluster, scene.second, 0);
        uint64_t crash_us = scene.world->clock.now_us + delay_us;
        while (sim_world_step(scene.world, crash_us))
            continue;
        sim_node_crash(toy_node(scene.cluster, scene.leader), SIM_KILL);
        assert_int_equal(toy_await(scene.cluster, write), TOY_DONE);
        toy_settle(scene.cluster, ELECTION_TIMEOUT_MS / 2);
        toy_destroy(scene.cluster);
    }
}

static void a_write_that_was_never_sent_is_refused_in_time_and_for_good(void **state)
{
    struct scene *scene = *state;
    scene_cut_off(scene, scene->first);
    sim_world_run(scene->world, 10);
    uint64_t start_ms = scene_now_ms(scene);
    struct toy_request *read = toy_read(scene->cluster, scene->first);
    struct toy_request *write = toy_write(scene->cluster, scene->first, 0);
    assert_int_equal(toy_await(scene->cluster, write), TOY_REFUSED);
    assert_int_equal(read->result, TOY_REFUSED);
    assert_in_range(scene_now_ms(scene) - start_ms, TOY_TIMEOUT_MS * 9 / 10, TOY_TIMEOUT_MS);

    sim_network_unblock_all(scene->network);
    toy_settle(scene->cluster, 3000);
    assert_false(write->applied);
}

static void the_wait_for_room_comes_off_a_proposals_timeout(void **state)
{
    struct scene *scene = *state;
    scene_cut_off(scene, scene->first);
    sim_world_run(scene->world, 10);
    uint64_t start_ms = scene_now_ms(scene);
    struct toy_request *ahead = toy_write(scene->cluster, scene->first, 0);
    struct toy_request *late = toy_request(scene->cluster, scene->first);
    applier_propose_late(toy_node(scene->cluster, scene->first)->applier, slice_of(""),
                         &late->write, TOY_TIMEOUT_MS / 2);
    assert_int_equal(toy_await(scene->cluster, late), TOY_REFUSED);
    assert_int_equal(ahead->result, TOY_REFUSED);
    assert_in_range(scene_now_ms(scene) - start_ms, TOY_TIMEOUT_MS * 4 / 10, TOY_TIMEOUT_MS / 2);
}

static void a_write_that_was_sent_has_an_unknown_outcome_and_may_yet_be_applied(void **state)
{
    struct scene *scene = *state;
    sim_network_block(scene->network, scene->first, scene->leader,
                      scene->world->clock.now_us + (TOY_TIMEOUT_MS + 100) * US_PER_MS);
    struct toy_request *write = toy_write(scene->cluster, scene->first, 0);
    assert_int_equal(toy_await(scene->cluster, write), TOY_UNKNOWN);
    assert_false(write->applied);
    sim_world_run(scene->world, 200);
    assert_true(write->applied);
}

static void a_write_does_not_time_out_while_its_node_applies_a_slow_one(void **state)
{
    struct scene *scene = *state;
    const struct applier *applier = toy_node(scene->cluster, scene->first)->applier;
    uint64_t start_ms = applier_waiting_clock_ms(applier);
    scene->cluster->nodes[scene->first].next_apply_takes_ms = TOY_TIMEOUT_MS;
    for (int turn = 0; turn < 3; turn++)
        toy_write(scene->cluster, scene->first, 1 << 20);
    struct toy_request *behind = toy_write(scene->cluster, scene->first, 0);
    assert_int_equal(toy_await(scene->cluster, behind), TOY_DONE);
    assert_in_range(applier_waiting_clock_ms(applier) - start_ms, 0, TOY_TIMEOUT_MS - 1);
}

static void a_request_ends_in_time_while_its_node_replays_many_quick_writes(void **state)
{
    struct scene *scene = *state;
    for (int i = 0; i < 3 * TOY_TIMEOUT_MS; i++)
        toy_write(scene->cluster, scene->leader, 0);
    toy_settle(scene->cluster, 5000);
    sim_node_crash(toy_node(scene->cluster, scene->first), SIM_KILL);
    toy_start(scene->cluster, scene->first);
    scene->cluster->nodes[scene->first].each_apply_takes_ms = 1;

    const struct sim_machine *machine = &toy_node(scene->cluster, scene->first)->machine;
    toy_await(scene->cluster, toy_read(scene->cluster, scene->first));
    assert_in_range(machine->worked_ms, TOY_TIMEOUT_MS / 2, TOY_TIMEOUT_MS * 11 / 10);
}

static void a_long_divergent_log_is_replaced_in_few_round_trips(void **state)
{
    struct scene *scene = *state;
    scene_cut_off(scene, scene->leader);
    for (int i = 0; i < 1000; i++)
        toy_write(scene->cluster, scene->leader, 0);
    toy_commit(scene->cluster, scene->first);
    for (int i = 0; i < 1000; i++)
        toy_write(scene->cluster, scene->first, 0);
    sim_world_run(scene->world, 2 * TOY_TIMEOUT_MS);
    toy_stop(scene->cluster, toy_leader(scene->cluster)); /* the next starts probing at the end */
    sim_world_run(scene->world, TOY_TIMEOUT_MS);

    for (int to = 0; to < 3; to++)
        scene->network->routes[scene->leader][to].delay = (struct sim_delay){20000, 20000};
    sim_network_unblock_all(scene->network);
    toy_settle(scene->cluster, 5000);
}

static void a_write_that_a_snapshot_passes_over_has_an_unknown_outcome(void **state)
{
    struct scene *scene = *state;
    sim_network_block(scene->network, scene->leader, scene->first, NEVER);
    uint64_t start_ms = scene_now_ms(scene);
    struct toy_request *write = toy_write(scene->cluster, scene->first, 0);
    sim_world_run(scene->world, 20);
    scene_cut_off(scene, scene->first);
    toy_commit(scene->cluster, scene->leader);
    toy_await(scene->cluster, toy_snapshot(scene->cluster, scene->leader));
    sim_network_unblock_all(scene->network);

    struct toy_request *next = toy_write(scene->cluster, scene->first, 0);
    assert_int_equal(toy_await(scene->cluster, write), TOY_UNKNOWN);
    assert_in_range(scene_now_ms(scene) - start_ms, 0, TOY_TIMEOUT_MS / 2);
    assert_true(write->applied);
    assert_int_not_equal(toy_await(scene->cluster, next), TOY_REFUSED);
}

static void a_follower_hears_of_a_commit_without_waiting_for_a_heartbeat(void **state)
{
    struct scene *scene = *state;
    uint64_t start_ms = scene_now_ms(scene);
    for (int i = 0; i < 10; i++)
        toy_commit(scene->cluster, scene->first);
    assert_in_range(scene_now_ms(scene) - start_ms, 0, HEARTBEAT_MS);
}

/* The first window goes out entry by entry, and the rest as a few long ranges. */
static void more_entries_than_fit_in_a_message_cost_no_extra_round_trip(void **state)
{
    enum {
        ROUND_TRIP_MS = 20
    };
    struct scene *scene = *state;
    for (int node = 0; node < 3; node++)
        scene->network->routes[scene->leader][node].delay =
            (struct sim_delay){ROUND_TRIP_MS * US_PER_MS, ROUND_TRIP_MS * US_PER_MS};
    struct toy_request *last = NULL;
    for (int i = 0; i < 6000; i++)
        last = toy_write(scene->cluster, scene->leader, 0);
    uint64_t start_ms = scene_now_ms(scene);
    assert_int_equal(toy_await(scene->cluster, last), TOY_DONE);
    assert_in_range(scene_now_ms(scene) - start_ms, 0, 3 * ROUND_TRIP_MS - 1);
}

static void an_entry_that_takes_long_to_arrive_causes_no_election(void **state)
{
    struct scene *scene = *state;
    uint64_t term = toy_status(scene->cluster, scene->leader)->term;
    scene->network->routes[scene->leader][scene->first].bytes_per_ms = 1000;
    scene->network->routes[scene->leader][scene->second].bytes_per_ms = 1000;
    struct toy_request *write = toy_write(scene->cluster, scene->leader, 1 << 20);
    assert_int_equal(toy_await(scene->cluster, write), TOY_DONE);
    assert_int_equal(toy_status(scene->cluster, scene->leader)->term, term);
}

static void a_deposed_leader_serves_no_stale_read(void **state)
{
    struct scene *scene = *state;
    scene_cut_off(scene, scene->leader);
    toy_commit(scene->cluster, scene->first);
    assert_int_equal(toy_status(scene->cluster, scene->leader)->role, ROLE_LEADER);
    struct toy_request *read = toy_read(scene->cluster, scene->leader);
    sim_world_run(scene->world, 5);

    /* It can reach the other follower, which knows better than to confirm it. */
    sim_network_block(scene->network, scene->leader, scene->second, 0);
    sim_network_block(scene->network, scene->second, scene->leader, 0);
    sim_world_run(scene->world, 2 * HEARTBEAT_MS);
    sim_network_unblock_all(scene->network);
    assert_int_equal(toy_await(scene->cluster, read), TOY_DONE);
}

static void a_new_leader_gives_no_read_index_before_it_has_committed(void **state)
{
    struct scene *scene = *state;
    toy_commit(scene->cluster, scene->leader);
    sim_node_crash(toy_node(scene->cluster, scene->leader), SIM_KILL);
    scene_set_job_delay(scene, scene->first, 10);
    scene_set_job_delay(scene, scene->second, 10);
    struct toy_request *first = toy_read(scene->cluster, scene->first);
    struct toy_request *second = toy_read(scene->cluster, scene->second);
    assert_int_equal(toy_await(scene->cluster, first), TOY_DONE);
    assert_int_equal(toy_await(scene->cluster, second), TOY_DONE);
}

static void reads_do_not_pile_up_on_a_leader_that_cannot_commit(void **state)
{
    enum {
        READS = 10000,
        LEAST_ANSWER_SIZE = 20
    };
    struct scene *scene = *state;
    sim_node_crash(toy_node(scene->cluster, scene->leader), SIM_KILL);
    while (toy_leader(scene->cluster) != scene->first)
        assert_true(sim_world_step(scene->world, NEVER - 1));
    scene_set_job_delay(scene, scene->second, 600);
    struct sim_route *route = &scene->network->routes[scene->first][scene->second];
    route->bytes_sent = 0;

    struct toy_request *last = NULL;
    for (int i = 0; i < READS; i++) {
        last = toy_read(scene->cluster, scene->second);
        for (uint64_t end_us = scene->world->clock.now_us + 50;
             sim_world_step(scene->world, end_us);)
            continue;
    }
    assert_int_equal(toy_await(scene->cluster, last), TOY_DONE);
    assert_in_range(route->bytes_sent, 0, READS * LEAST_ANSWER_SIZE / 2);
}

static void a_read_index_touches_no_disk(void **state)
{
    struct scene *scene = *state;
    for (int node = 0; node < 3; node++)
        scene_set_job_delay(scene, node, HOUR_MS);
    for (int node = 0; node < 3; node++)
        assert_int_equal(toy_await(scene->cluster, toy_read(scene->cluster, node)), TOY_DONE);
}

static void assert_time_is_right(const struct scene *scene, const struct toy_request *write)
{
    int64_t right_ms = sim_true_wall_ms(&scene->world->clock);
    assert_in_range(write->time_ms, right_ms - ELECTION_TIMEOUT_MS, right_ms);
}

static void one_wrong_clock_does_not_move_log_time(void **state)
{
    struct scene *scene = *state;
    for (int node = 0; node < 3; node++) {
        for (int64_t error_ms = -HOUR_MS; error_ms <= HOUR_MS; error_ms += 2 * HOUR_MS) {
            toy_node(scene->cluster, node)->machine.wall_error_ms = error_ms;
            sim_world_run(scene->world, 2 * ELECTION_TIMEOUT_MS);
            assert_time_is_right(scene, toy_commit(scene->cluster, scene->leader));
        }
        toy_node(scene->cluster, node)->machine.wall_error_ms = 0;
        sim_world_run(scene->world, 2 * HEARTBEAT_MS);
    }
}

static void a_leader_whose_links_blink_does_not_fall_back_on_its_own_clock(void **state)
{
    struct scene *scene = *state;
    toy_node(scene->cluster, scene->leader)->machine.wall_error_ms = HOUR_MS;
    sim_node_pause(toy_node(scene->cluster, scene->first), 20);
    sim_node_pause(toy_node(scene->cluster, scene->second), 20);
    scene_cut_off(scene, scene->leader);
    sim_network_block(scene->network, scene->first, scene->second, NEVER);
    sim_world_run(scene->world, 5);
    struct toy_request *write = toy_write(scene->cluster, scene->leader, 0);
    sim_world_run(scene->world, 5);
    sim_network_block(scene->network, scene->first, scene->leader, 0);
    sim_network_block(scene->network, scene->leader, scene->first, 0);
    assert_int_equal(toy_await(scene->cluster, write), TOY_DONE);
    assert_time_is_right(scene, write);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_whose_leader_dies_at_any_moment_is_applied_once),
        SCENE_TEST(a_write_that_was_never_sent_is_refused_in_time_and_for_good),
        SCENE_TEST(the_wait_for_room_comes_off_a_proposals_timeout),
        SCENE_TEST(a_write_that_was_sent_has_an_unknown_outcome_and_may_yet_be_applied),
        SCENE_TEST(a_write_that_a_snapshot_passes_over_has_an_unknown_outcome),
        SCENE_TEST(a_follower_hears_of_a_commit_without_waiting_for_a_heartbeat),
        SCENE_TEST(more_entries_than_fit_in_a_message_cost_no_extra_round_trip),
        SCENE_TEST(a_write_does_not_time_out_while_its_node_applies_a_slow_one),
        SCENE_TEST(a_request_ends_in_time_while_its_node_replays_many_quick_writes),
        SCENE_TEST(a_long_divergent_log_is_replaced_in_few_round_trips),
        SCENE_TEST(an_entry_that_takes_long_to_arrive_causes_no_election),
        SCENE_TEST(a_deposed_leader_serves_no_stale_read),
        SCENE_TEST(a_new_leader_gives_no_read_index_before_it_has_committed),
        SCENE_TEST(reads_do_not_pile_up_on_a_leader_that_cannot_commit),
        SCENE_TEST(a_read_index_touches_no_disk),
        SCENE_TEST(one_wrong_clock_does_not_move_log_time),
        SCENE_TEST(a_leader_whose_links_blink_does_not_fall_back_on_its_own_clock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
