/* The workarounds of docs/libraft.md that concern the membership. */
#include "proto/protobuf.h"
#include "replication/tests/consensus_rig.h"
#include "replication/tests/toy_scene.h"

/* From B in term 2, in one message: a plain entry, and memberships with so many voters. */
static void append_memberships(struct bench *bench, int first_voters, int second_voters)
{
    struct buffer lists[] = {membership_with(first_voters), membership_with(second_voters)};
    Wire__Entry entries[3] = {{.term = 2, .kind = ENTRY_NO_OP}};
    for (int i = 0; i < 2; i++)
        entries[i + 1] = (Wire__Entry){.term = 2,
                                       .kind = ENTRY_MEMBERSHIP,
                                       .payload = protobuf_bytes(buffer_slice(&lists[i]))};
    Wire__Entry *pointers[] = {&entries[0], &entries[1], &entries[2]};
    Wire__Append message = {
        .term = 2, .previous_index = 1, .previous_term = 1, .n_entries = 3, .entries = pointers};
    assert_true(RECEIVE(bench, B, APPEND, append, &message));
    buffer_release(&lists[0]);
    buffer_release(&lists[1]);
}

static void a_membership_that_is_cut_off_gives_way_to_the_one_before(void **state)
{
    struct bench *bench = *state;
    append_memberships(bench, 2, 3);
    assert_int_equal(peer_set_size(bench->identity.voters), 3);
    give_append(bench, B, 3, at(3, 2), "3", 1);
    write_all(bench);
    for (int life = 0; life < 2; life++) {
        wait_until_it_campaigns(bench);
        assert_int_not_equal(bench->sent[B].vote_request.term, 0);
        assert_int_equal(bench->sent[C].vote_request.term, 0);
        bench_stop(bench);
        bench_start(bench);
    }
}

static void a_node_votes_though_its_promotion_has_not_reached_it(void **state)
{
    (void)state;
    struct bench *bench = create_bench_of(&(struct membership){
        .count = 2, .members = {{1, MEMBER_JOINING, .name = "a"}, {2, MEMBER_VOTER, .name = "b"}}});
    assert_true(gives_pre_vote(bench, B, 2, at(2, 1)));
    wait_ms(bench, 3 * ELECTION_TIMEOUT_MS);
    assert_int_equal(consensus_role(bench->consensus), ROLE_FOLLOWER);
    destroy_bench(bench);
}

static void a_member_that_does_not_vote_is_fed_too(void **state)
{
    (void)state;
    struct bench *bench = create_bench(2, 1);
    bench_elect(bench);
    wait_ms(bench, HEARTBEAT_MS);
    assert_true(bench->sent[C].entry_count > 0);
    assert_true(bench->next_turn_ms > bench_now_ms(bench) + 1);
    destroy_bench(bench);
}

static void a_leader_makes_one_change_of_members_after_another(void **state)
{
    struct bench *bench = *state;
    bench_elect(bench);
    answer_append(bench, B, 0, 2);
    struct membership members = bench->identity.latest;
    for (uint64_t index = 3; index <= 4; index++) {
        members.members[C].role = index == 3 ? MEMBER_REPLICA : MEMBER_VOTER;
        consensus_submit_membership(bench->consensus, &members);
        assert_null(consensus_failure(bench->consensus));
        write_all(bench);
        answer_append(bench, B, 0, index);
        assert_int_equal(bench->identity.committed_index, index);
    }
}

static void a_node_votes_though_its_log_has_removed_it(void **state)
{
    (void)state;
    struct bench *bench =
        create_bench_of(&(struct membership){.count = 1, .members = {{2, .name = "b"}}});
    assert_true(gives_pre_vote(bench, B, 2, at(2, 1)));
    destroy_bench(bench);
}

static void a_node_votes_though_its_log_is_empty(void **state)
{
    (void)state;
    struct bench *bench = create_bench_of(NULL);
    assert_int_equal(identity_add_peer(&bench->identity, &(struct member){2, .name = "b"}), B);
    assert_true(gives_pre_vote(bench, B, 2, at(2, 1)));
    destroy_bench(bench);
}

/* As a wiped node does, which has come back under its old name and a new id. */
static void a_node_follows_a_log_that_gives_its_name_to_another(void **state)
{
    (void)state;
    struct bench *bench = create_bench_of(
        &(struct membership){.count = 2, .members = {{7, .name = "a"}, {8, .name = "b"}}});
    give_append(bench, identity_find(&bench->identity, 8), 2, at(1, 1), "2", 2);
    assert_int_equal(bench->journal.log.commit_index, 2);
    destroy_bench(bench);
}

static void no_answer_goes_to_a_leader_that_has_been_forgotten(void **state)
{
    (void)state;
    struct bench *bench =
        create_bench_of(&(struct membership){.count = 1, .members = {{2, .name = "b"}}});
    assert_int_equal(identity_add_peer(&bench->identity, &(struct member){3, .name = "c"}), C);
    give_append(bench, C, 2, at(1, 1), "2", 1);
    identity_forget_others(&bench->identity, 0);
    write_all(bench);
    assert_int_equal(bench->journal.log.durable_index, 2);
    assert_int_equal(bench->sent[C].append_result.term, 0);
    destroy_bench(bench);
}

static struct scene scene_with(int voters)
{
    struct sim_options options = toy_options();
    options.node_count = voters;
    return scene_of(options);
}

/* Two of the three that would be left could commit it, and they are no majority of the four. */
static void a_new_leader_changes_no_members_before_it_has_committed(void **state)
{
    (void)state;
    struct scene scene = scene_with(4);
    sim_node_crash(toy_node(scene.cluster, scene.leader), SIM_KILL);
    while (toy_leader(scene.cluster) == NO_PEER)
        sim_world_step(scene.world, NEVER);
    int leader = toy_leader(scene.cluster);
    scene_set_job_delay(&scene, leader == scene.first ? scene.second : scene.first,
                        5 * HEARTBEAT_MS);
    struct toy_request *removal = toy_change(scene.cluster, leader, CHANGE_REMOVE, scene.leader);
    sim_world_run(scene.world, 4 * HEARTBEAT_MS);
    assert_int_equal(removal->result, TOY_OPEN);
    assert_int_equal(toy_await(scene.cluster, removal), TOY_DONE);
    toy_destroy(scene.cluster);
}

/* With that entry in its log alone, it would neither campaign nor vote for the other. */
static void the_leader_of_two_can_be_removed(void **state)
{
    (void)state;
    struct scene scene = scene_with(2);
    struct toy_request *removal =
        toy_change(scene.cluster, scene.first, CHANGE_REMOVE, scene.leader);
    assert_int_equal(toy_await(scene.cluster, removal), TOY_DONE);
    toy_commit(scene.cluster, scene.first);
    toy_destroy(scene.cluster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(a_membership_that_is_cut_off_gives_way_to_the_one_before),
        cmocka_unit_test(a_node_votes_though_its_promotion_has_not_reached_it),
        cmocka_unit_test(a_member_that_does_not_vote_is_fed_too),
        BENCH_TEST(a_leader_makes_one_change_of_members_after_another),
        cmocka_unit_test(a_node_votes_though_its_log_has_removed_it),
        cmocka_unit_test(a_node_votes_though_its_log_is_empty),
        cmocka_unit_test(a_node_follows_a_log_that_gives_its_name_to_another),
        cmocka_unit_test(no_answer_goes_to_a_leader_that_has_been_forgotten),
        cmocka_unit_test(a_new_leader_changes_no_members_before_it_has_committed),
        cmocka_unit_test(the_leader_of_two_can_be_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
