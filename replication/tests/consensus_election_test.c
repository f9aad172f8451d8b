/* The workarounds of docs/libraft.md that concern elections. */
#include "replication/tests/consensus_rig.h"
#include "replication/tests/toy_scene.h"

static void a_late_vote_does_not_disturb_a_follower(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "2", 1);
    grant_vote(bench, C, 7, true);
    assert_int_equal(bench->journal.state.term, 2);
}

static void a_late_vote_does_not_disturb_a_leader(void **state)
{
    struct bench *bench = *state;
    bench_elect(bench);
    grant_vote(bench, C, 3, true);
    grant_vote(bench, C, 4, true);
    assert_int_equal(consensus_role(bench->consensus), ROLE_LEADER);
}

static void a_sole_voter_that_hears_of_a_later_term_leads_in_the_one_after(void **state)
{
    (void)state;
    struct bench *bench = create_bench(1, 1);
    assert_true(RECEIVE(bench, B, APPEND_RESULT, append_result, &(Wire__AppendResult){.term = 7}));
    wait_ms(bench, 2 * ELECTION_TIMEOUT_MS);
    assert_int_equal(consensus_role(bench->consensus), ROLE_LEADER);
    assert_int_equal(bench->journal.state.term, 8);
    destroy_bench(bench);
}

static void a_sole_voter_leads_each_time_in_a_new_term(void **state)
{
    (void)state;
    struct bench *bench = create_bench(1, 1);
    uint64_t term = bench->journal.state.term;
    assert_int_equal(consensus_role(bench->consensus), ROLE_LEADER);
    bench_stop(bench);
    sim_disk_lose_power(bench->disk);
    bench_start(bench);
    assert_true(bench->journal.state.term > term);
    destroy_bench(bench);
}

static void a_follower_votes_as_soon_as_it_has_given_up_on_its_leader(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "", 1);
    assert_false(gives_pre_vote(bench, C, 3, at(1, 1)));
    bench->clock.now_us += ELECTION_TIMEOUT_MS * US_PER_MS;
    assert_true(gives_pre_vote(bench, C, 3, at(1, 1)));

    give_append(bench, B, 2, at(1, 1), "", 1);
    consensus_link_lost(bench->consensus, B);
    assert_true(gives_pre_vote(bench, C, 3, at(1, 1)));
}

static void a_new_term_has_no_leader_yet(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "", 1);
    Wire__VoteRequest request = {
        .term = 3, .last_index = 1, .last_term = 1, .disrupt_leader = true};
    RECEIVE(bench, C, VOTE_REQUEST, vote_request, &request);
    assert_int_equal(consensus_leader(bench->consensus), NO_PEER);
}

static void a_candidate_is_told_that_its_term_is_behind(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 5, at(1, 1), "", 1);
    assert_false(gives_pre_vote(bench, C, 3, at(9, 2)));
    assert_int_equal(bench->sent[C].vote_result.term, 5);
}

static void a_transferee_may_depose_a_leader_only_at_its_first_try(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "", 1);
    order_to_campaign(bench, B, at(1, 1));
    assert_true(bench->sent[C].vote_request.disrupt_leader);
    wait_ms(bench, 2 * ELECTION_TIMEOUT_MS);
    grant_vote(bench, C, 4, true);
    assert_false(bench->sent[C].vote_request.pre_vote);
    assert_true(bench->sent[C].vote_request.term > 3);
    assert_false(bench->sent[C].vote_request.disrupt_leader);
}

static void a_follower_campaigns_early_when_the_leaders_link_is_reset(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "2", 1);
    consensus_link_lost(bench->consensus, B);
    wait_ms(bench, 10);
    write_all(bench);
    assert_in_range(wait_until_it_campaigns(bench), 0, 2);
    assert_true(bench->sent[C].vote_request.pre_vote);

    bench->sent[C].vote_request.term = 0;
    wait_ms(bench, ELECTION_TIMEOUT_MS - 3);
    assert_int_equal(bench->sent[C].vote_request.term, 0);
}

static void nodes_time_out_at_different_moments(void **state)
{
    (void)state;
    struct bench *first = create_bench(3, 1);
    struct bench *second = create_bench(3, 2);
    assert_int_not_equal(wait_until_it_campaigns(first), wait_until_it_campaigns(second));
    destroy_bench(first);
    destroy_bench(second);
}

static void a_node_with_a_torn_tail_acts_in_elections_as_if_it_had_it(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "", 1);
    bench->journal.state.torn_tail = at(3, 2);
    order_to_campaign(bench, B, at(1, 1));
    wait_ms(bench, 3 * ELECTION_TIMEOUT_MS);
    assert_int_equal(consensus_role(bench->consensus), ROLE_FOLLOWER);
    assert_false(gives_pre_vote(bench, C, 3, at(2, 2)));
    assert_true(gives_pre_vote(bench, C, 3, at(3, 2)));
}

static void a_late_pre_vote_does_not_count_as_a_vote(void **state)
{
    struct bench *bench = *state;
    wait_until_it_campaigns(bench);
    grant_vote(bench, B, 2, true);
    grant_vote(bench, C, 2, true);
    assert_int_equal(bench->journal.state.term, 2);
    assert_int_equal(consensus_role(bench->consensus), ROLE_CANDIDATE);
}

static void a_follower_does_not_campaign_while_a_long_append_arrives(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "", 1);
    for (int beat = 0; beat < 3 * ELECTION_TIMEOUT_MS / HEARTBEAT_MS; beat++) {
        wait_ms(bench, HEARTBEAT_MS);
        consensus_peer_is_sending(bench->consensus, B, bench_now_ms(bench));
    }
    assert_int_equal(consensus_role(bench->consensus), ROLE_FOLLOWER);
    assert_in_range(wait_until_it_campaigns(bench), 0, ELECTION_TIMEOUT_MS);
}

static void a_node_that_is_shutting_down_does_not_campaign(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "", 1);
    consensus_never_campaign(bench->consensus);
    order_to_campaign(bench, B, at(1, 1));
    wait_ms(bench, 3 * ELECTION_TIMEOUT_MS);
    assert_int_equal(consensus_role(bench->consensus), ROLE_FOLLOWER);
}

/* Of many draws the lowest would count, and that is about the same on every node. */
static void jitter_in_the_round_trip_does_not_draw_the_timeout_anew(void **state)
{
    uint64_t steady_ms = wait_until_it_campaigns(*state);
    struct bench *bench = create_bench(3, 1);
    uint64_t waited_ms = 0;
    for (; consensus_role(bench->consensus) != ROLE_CANDIDATE; waited_ms++) {
        consensus_set_round_trip(bench->consensus, waited_ms % 2);
        wait_ms(bench, 1);
    }
    destroy_bench(bench);
    assert_int_equal(waited_ms, steady_ms);
}

static void a_transfer_to_a_slow_disk_succeeds_at_the_first_try(void **state)
{
    struct scene *scene = *state;
    scene_set_job_delay(scene, scene->second, 30);
    for (int i = 0; i < 2; i++) {
        toy_write(scene->cluster, scene->leader, 0);
        sim_world_run(scene->world, 10);
    }
    uint64_t start_ms = scene_now_ms(scene);
    struct toy_request *transfer =
        toy_change(scene->cluster, scene->leader, CHANGE_LEAD, scene->second);
    assert_int_equal(toy_await(scene->cluster, transfer), TOY_DONE);
    assert_in_range(scene_now_ms(scene) - start_ms, 0, ELECTION_TIMEOUT_MS - 1);
}

static void a_candidate_waits_for_slow_votes_until_it_wins_another_pre_vote(void **state)
{
    struct bench *bench = *state;
    wait_until_it_campaigns(bench);
    grant_vote(bench, B, 2, true);
    wait_ms(bench, 10 * ELECTION_TIMEOUT_MS);
    assert_true(bench->sent[B].vote_request.pre_vote);
    grant_vote(bench, B, 2, false);
    assert_int_equal(consensus_role(bench->consensus), ROLE_LEADER);
    assert_int_equal(bench->journal.state.term, 2);
}

static void a_refused_pre_vote_does_not_end_the_wait_for_votes(void **state)
{
    struct bench *bench = *state;
    wait_until_it_campaigns(bench);
    grant_vote(bench, B, 2, true);
    wait_ms(bench, 2 * ELECTION_TIMEOUT_MS);
    RECEIVE(bench, C, VOTE_RESULT, vote_result, (&(Wire__VoteResult){.term = 3, .pre_vote = true}));
    assert_int_equal(bench->journal.state.term, 2);
}

static void a_voter_does_not_campaign_while_it_saves_its_vote(void **state)
{
    struct bench *bench = *state;
    Wire__VoteRequest request = {.term = 2, .last_index = 1, .last_term = 1};
    RECEIVE(bench, B, VOTE_REQUEST, vote_request, &request);
    wait_ms(bench, 10 * ELECTION_TIMEOUT_MS);
    write_all(bench);
    assert_true(wait_until_it_campaigns(bench) >= ELECTION_TIMEOUT_MS - 1);
}

static void a_candidate_yields_to_a_better_rival_but_only_once(void **state)
{
    struct bench *bench = *state;
    wait_until_it_campaigns(bench);
    assert_true(gives_pre_vote(bench, B, 2, at(2, 1)));
    grant_vote(bench, C, 2, true);
    assert_int_equal(bench->journal.state.term, 1);

    wait_ms(bench, ELECTION_TIMEOUT_MS);
    assert_true(gives_pre_vote(bench, B, 2, at(2, 1)));
    grant_vote(bench, C, 2, true);
    assert_int_equal(bench->journal.state.term, 2);
}

static void requests_that_cross_save_half_a_round_trip(void **state)
{
    struct bench *bench = *state;
    wait_until_it_campaigns(bench);
    consensus_peer_is_up(bench->consensus, B);
    gives_pre_vote(bench, C, 2, at(1, 1));
    bench_turn(bench);
    assert_int_equal(bench->journal.state.term, 1); /* B might go first */
    gives_pre_vote(bench, B, 2, at(1, 1));
    bench_turn(bench);
    assert_int_equal(bench->journal.state.term, 2);
}

static void a_far_follower_campaigns_as_soon_as_it_gives_up_on_a_silent_leader(void **state)
{
    struct bench *bench = *state;
    consensus_set_round_trip(bench->consensus, 200);
    give_append(bench, B, 2, at(1, 1), "", 1);
    assert_in_range(wait_until_it_campaigns(bench), 350, 370);
}

static void a_new_leader_goes_on_from_where_its_rivals_log_ends(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "222", 4);
    write_all(bench);
    wait_until_it_campaigns(bench);
    gives_pre_vote(bench, C, 3, at(2, 2));
    grant_vote(bench, C, 3, true);
    grant_vote(bench, C, 3, false);
    assert_int_equal(bench->sent[C].previous.index, 2);
    bench->sent[C].entry_count = 0;
    bench_turn(bench);
    assert_int_equal(bench->sent[C].entry_count, 3);
}

static void a_stalled_node_campaigns_last(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "", 1);
    consensus_campaign_last(bench->consensus, true);
    consensus_link_lost(bench->consensus, B);
    wait_ms(bench, 4 * ELECTION_TIMEOUT_MS);
    assert_int_equal(consensus_role(bench->consensus), ROLE_FOLLOWER);
    wait_until_it_campaigns(bench);
}

static void hang_disk(const struct scene *scene, int node)
{
    toy_node(scene->cluster, node)->machine.disk_hung_until_us = NEVER;
}

static void a_node_that_cannot_save_its_term_keeps_its_links_and_serves(void **state)
{
    struct scene *scene = *state;
    hang_disk(scene, scene->leader);
    toy_commit(scene->cluster, scene->leader);
    sim_world_run(scene->world, 10000);
    assert_int_not_equal(toy_leader(scene->cluster), scene->leader);
    assert_int_equal(toy_status(scene->cluster, scene->leader)->stall, STALL_DISK);
    for (int i = 0; i < 100; i++)
        toy_commit(scene->cluster, scene->leader);
    assert_int_equal(toy_await(scene->cluster, toy_read(scene->cluster, scene->leader)), TOY_DONE);
}

static void a_leader_that_gets_stuck_while_it_stops_hands_over(void **state)
{
    struct scene *scene = *state;
    sim_node_crash(toy_node(scene->cluster, scene->first), SIM_KILL);
    sim_node_crash(toy_node(scene->cluster, scene->second), SIM_KILL);
    toy_write(scene->cluster, scene->leader, 0);
    sim_world_run(scene->world, 10);
    toy_stop(scene->cluster, scene->leader);
    sim_world_run(scene->world, 10);
    toy_node(scene->cluster, scene->leader)->applier_loop.stuck_until_us = NEVER;
    toy_start(scene->cluster, scene->first);
    toy_start(scene->cluster, scene->second);
    sim_world_run(scene->world, 2000);
    toy_commit(scene->cluster, scene->first);
}

static void a_transferee_whose_disk_hangs_deposes_nobody(void **state)
{
    struct scene *scene = *state;
    uint64_t term = toy_status(scene->cluster, scene->leader)->term;
    hang_disk(scene, scene->first);
    toy_change(scene->cluster, scene->leader, CHANGE_LEAD, scene->first);
    sim_world_run(scene->world, 5000);
    assert_int_equal(toy_status(scene->cluster, scene->first)->term, term + 1);
    assert_int_equal(toy_status(scene->cluster, scene->leader)->term, term);
    toy_commit(scene->cluster, scene->leader);
}

static void disks_that_all_hang_are_stalled_in_the_end_and_nobody_hands_over(void **state)
{
    struct scene *scene = *state;
    for (int node = 0; node < 3; node++)
        hang_disk(scene, node);
    toy_write(scene->cluster, scene->leader, 0);
    sim_world_run(scene->world, 4000);
    assert_int_equal(toy_status(scene->cluster, scene->leader)->stall, STALL_NONE);
    sim_world_run(scene->world, 3000);
    assert_int_equal(toy_status(scene->cluster, scene->leader)->stall, STALL_DISK);
    assert_int_equal(toy_await(scene->cluster, toy_read(scene->cluster, scene->first)), TOY_DONE);
    assert_int_equal(toy_leader(scene->cluster), scene->leader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(a_late_vote_does_not_disturb_a_follower),
        BENCH_TEST(a_late_vote_does_not_disturb_a_leader),
        cmocka_unit_test(a_sole_voter_that_hears_of_a_later_term_leads_in_the_one_after),
        cmocka_unit_test(a_sole_voter_leads_each_time_in_a_new_term),
        BENCH_TEST(a_follower_votes_as_soon_as_it_has_given_up_on_its_leader),
        BENCH_TEST(a_new_term_has_no_leader_yet),
        BENCH_TEST(a_candidate_is_told_that_its_term_is_behind),
        BENCH_TEST(a_transferee_may_depose_a_leader_only_at_its_first_try),
        BENCH_TEST(a_follower_campaigns_early_when_the_leaders_link_is_reset),
        cmocka_unit_test(nodes_time_out_at_different_moments),
        BENCH_TEST(a_node_with_a_torn_tail_acts_in_elections_as_if_it_had_it),
        BENCH_TEST(a_late_pre_vote_does_not_count_as_a_vote),
        BENCH_TEST(a_follower_does_not_campaign_while_a_long_append_arrives),
        BENCH_TEST(a_node_that_is_shutting_down_does_not_campaign),
        BENCH_TEST(jitter_in_the_round_trip_does_not_draw_the_timeout_anew),
        BENCH_TEST(a_candidate_waits_for_slow_votes_until_it_wins_another_pre_vote),
        BENCH_TEST(a_refused_pre_vote_does_not_end_the_wait_for_votes),
        BENCH_TEST(a_voter_does_not_campaign_while_it_saves_its_vote),
        BENCH_TEST(a_candidate_yields_to_a_better_rival_but_only_once),
        BENCH_TEST(requests_that_cross_save_half_a_round_trip),
        BENCH_TEST(a_far_follower_campaigns_as_soon_as_it_gives_up_on_a_silent_leader),
        BENCH_TEST(a_new_leader_goes_on_from_where_its_rivals_log_ends),
        BENCH_TEST(a_stalled_node_campaigns_last),
        SCENE_TEST(a_node_that_cannot_save_its_term_keeps_its_links_and_serves),
        SCENE_TEST(a_leader_that_gets_stuck_while_it_stops_hands_over),
        SCENE_TEST(a_transferee_whose_disk_hangs_deposes_nobody),
        SCENE_TEST(disks_that_all_hang_are_stalled_in_the_end_and_nobody_hands_over),
        SCENE_TEST(a_transfer_to_a_slow_disk_succeeds_at_the_first_try),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
