/* The adapter's corrections to libraft, one by one. */
#include "proto/base/memory.h"
#include "proto/protobuf.h"
#include "replication/tests/consensus_rig.h"

static void entries_that_a_snapshot_covers_are_not_appended_again(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "2222", 5);
    write_all(bench);
    consensus_compact(bench->consensus, at(5, 2), 5);

    give_append(bench, B, 2, at(2, 2), "2222", 5);
    assert_int_equal(bench->journal.log.last.index, 6);
    assert_int_equal(bench->journal.log.durable_index, 5);
}

static void the_answer_to_a_stale_append_names_no_index(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 3, at(1, 1), "33", 1);
    give_append(bench, C, 2, at(2, 2), "2", 1);
    assert_int_equal(bench->sent[C].append_result.term, 3);
    assert_int_equal(bench->sent[C].append_result.rejected, 0);
    assert_int_equal(bench->sent[C].append_result.last_index, 0);
    assert_int_equal(consensus_leader(bench->consensus), B);
}

static void a_stale_rejection_does_not_starve_a_follower(void **state)
{
    struct bench *bench = *state;
    bench_elect(bench);
    bench_submit(bench, 4);
    answer_append(bench, B, 0, 4);
    answer_append(bench, B, 6, 4); /* which makes the leader probe at the match */
    answer_append(bench, B, 4, 1);
    wait_ms(bench, HEARTBEAT_MS);
    assert_int_equal(bench->sent[B].previous.index, 4);
}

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
    assert_int_equal(consensus_role(bench->consensus), ROLE_LEADER);
}

static void a_write_of_entries_that_were_cut_does_not_count_for_their_replacements(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "222", 1);
    begin_write(bench);
    give_append(bench, C, 3, at(2, 2), "33", 1);
    end_write(bench);
    assert_int_equal(bench->sent[C].append_result.last_index, 2);
    write_all(bench);
    assert_int_equal(bench->sent[C].append_result.last_index, 4);

    give_append(bench, B, 4, at(2, 2), "4", 1);
    bench_turn(bench);
    assert_int_equal(bench->sent[B].append_result.last_index, 0);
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
    struct bench *bench = *state;
    bench_stop(bench);
    sim_disk_destroy(bench->disk);
    bench->disk = sim_disk_create(1);
    buffer_release(&bench->founders);
    struct membership members = {
        .count = 2, .members = {{1, MEMBER_JOINING, .name = "a"}, {2, MEMBER_VOTER, .name = "b"}}};
    membership_encode(&members, &bench->founders);
    bench_start(bench);
    assert_true(gives_pre_vote(bench, B, 2, at(2, 1)));
    wait_ms(bench, 3 * ELECTION_TIMEOUT_MS);
    assert_int_equal(consensus_role(bench->consensus), ROLE_FOLLOWER);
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

static void the_commit_index_never_goes_back(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "222", 1);
    consensus_announce_commit(bench->consensus, at(4, 2));
    write_all(bench);
    assert_int_equal(bench->journal.log.commit_index, 4);
}

static void a_leader_opens_its_term_with_an_entry(void **state)
{
    struct bench *bench = *state;
    bench_elect(bench);
    assert_false(consensus_has_committed_in_term(bench->consensus));
    answer_append(bench, B, 0, 2);
    assert_true(consensus_has_committed_in_term(bench->consensus));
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

static void a_successor_may_depose_a_leader_only_at_its_first_try(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "", 1);
    order_to_campaign(bench, B, at(1, 1));
    assert_true(bench->sent[C].vote_request.disrupt_leader);
    wait_ms(bench, 2 * ELECTION_TIMEOUT_MS);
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

static void a_follower_that_a_snapshot_did_not_help_soon_gets_another(void **state)
{
    struct bench *bench = *state;
    bench_elect(bench);
    bench_submit(bench, 4);
    write_all(bench);
    answer_append(bench, B, 0, 6);
    consensus_compact(bench->consensus, at(4, 2), 4);
    answer_append(bench, C, 1, 0);
    assert_int_equal(bench->sent[C].snapshot_count, 1);

    consensus_compact(bench->consensus, at(6, 2), 6);
    for (int beat = 0; beat < 2 * ELECTION_TIMEOUT_MS / HEARTBEAT_MS; beat++) {
        wait_ms(bench, HEARTBEAT_MS);
        answer_append(bench, B, 0, 6);
        answer_append(bench, C, bench->sent[C].previous.index, 1);
    }
    assert_true(bench->sent[C].snapshot_count > 1);
}

static void messages_are_dropped_during_an_install(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(9, 2), "", 9);
    consensus_begin_install(bench->consensus, at(9, 2));
    give_append(bench, C, 3, at(9, 2), "", 9);
    assert_int_equal(bench->journal.log.commit_index, 1);
    Wire__SnapshotHeader header = {.index = 9, .term = 2, .membership_index = 1};
    header.membership = protobuf_bytes(buffer_slice(&bench->founders));
    consensus_end_install(bench->consensus, &header);
    assert_int_equal(bench->sent[B].append_result.term, 2);
    assert_int_equal(bench->sent[B].append_result.last_index, 9);
}

static void an_announced_commit_counts_only_for_that_very_entry(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "22", 1);
    consensus_announce_commit(bench->consensus, at(3, 3));
    assert_int_equal(bench->journal.log.commit_index, 1);
    give_append(bench, C, 3, at(2, 2), "3", 1);
    assert_int_equal(bench->journal.log.commit_index, 3);
}

static void a_follower_that_is_listening_gets_each_entry_at_once(void **state)
{
    struct bench *bench = *state;
    bench_elect(bench);
    answer_append(bench, C, 0, 2);
    for (int beat = 0; beat < 4; beat++) {
        answer_append(bench, B, 0, 2);
        consensus_follower_is_listening(bench->consensus, C);
        wait_ms(bench, HEARTBEAT_MS + 1);
    }
    bench->sent[C].entry_count = 0;
    bench_submit(bench, 1);
    assert_int_equal(bench->sent[C].entry_count, 1);
}

static void a_member_that_does_not_vote_is_fed_too(void **state)
{
    (void)state;
    struct bench *bench = create_bench(2, 1);
    bench_elect(bench);
    wait_ms(bench, HEARTBEAT_MS);
    assert_true(bench->sent[C].entry_count > 0);
    assert_true(bench->next_turn_ms > bench->clock.now_us / US_PER_MS + 1);
    destroy_bench(bench);
}

static void thousands_of_entries_can_be_in_flight(void **state)
{
    struct bench *bench = *state;
    bench_elect(bench);
    answer_append(bench, B, 0, 2);
    bench->sent[B].entry_count = 0;
    bench_submit(bench, 2000);
    assert_int_equal(bench->sent[B].entry_count, 2000);
}

static void a_follower_whose_log_has_not_matched_is_offered_one_entry_at_a_time(void **state)
{
    struct bench *bench = *state;
    bench_elect(bench);
    bench_submit(bench, 100);
    bench->sent[B].entry_count = 0;
    wait_ms(bench, HEARTBEAT_MS);
    assert_int_equal(bench->sent[B].entry_count, 1);
    answer_append(bench, B, 0, 2);
    assert_int_equal(bench->sent[B].entry_count, 101);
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

static void a_node_that_lost_a_write_acts_in_elections_as_if_it_had_it(void **state)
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

static void impossible_appends_are_rejected(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 3, at(1, 1), "33", 3);
    assert_false(give_append(bench, B, 3, at(3, 3), "4", 3));
    assert_false(give_append(bench, B, 3, at(3, 3), "2", 3));
    assert_false(give_append(bench, B, 3, at(1, 1), "222", 3));
    assert_false(give_append(bench, B, 3, at(0, 0), "1", 3));
    assert_false(give_append(bench, B, 3, at(3, 0), "3", 3));
    assert_false(give_append(bench, B, 3, at(UINT64_MAX, 3), "3", 3));
    assert_int_equal(bench->journal.log.last.index, 3);
}

/* The next election would take it round to 0. */
static void a_term_that_could_overflow_is_rejected(void **state)
{
    struct bench *bench = *state;
    Wire__VoteRequest request = {.term = UINT64_MAX, .last_index = 1, .last_term = 1};
    assert_false(give_append(bench, B, UINT64_MAX, at(1, 1), "", 1));
    assert_false(RECEIVE(bench, B, VOTE_REQUEST, vote_request, &request));
    assert_int_equal(bench->journal.state.term, 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, bench_set_up, bench_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(entries_that_a_snapshot_covers_are_not_appended_again),
        TEST(the_answer_to_a_stale_append_names_no_index),
        TEST(a_stale_rejection_does_not_starve_a_follower),
        TEST(a_late_vote_does_not_disturb_a_follower),
        TEST(a_late_vote_does_not_disturb_a_leader),
        TEST(a_write_of_entries_that_were_cut_does_not_count_for_their_replacements),
        cmocka_unit_test(a_sole_voter_leads_each_time_in_a_new_term),
        cmocka_unit_test(a_sole_voter_that_hears_of_a_later_term_leads_in_the_one_after),
        TEST(a_membership_that_is_cut_off_gives_way_to_the_one_before),
        TEST(a_node_votes_though_its_promotion_has_not_reached_it),
        TEST(the_commit_index_never_goes_back),
        TEST(a_leader_opens_its_term_with_an_entry),
        TEST(a_follower_votes_as_soon_as_it_has_given_up_on_its_leader),
        TEST(a_new_term_has_no_leader_yet),
        TEST(a_candidate_is_told_that_its_term_is_behind),
        TEST(a_successor_may_depose_a_leader_only_at_its_first_try),
        TEST(a_follower_campaigns_early_when_the_leaders_link_is_reset),
        TEST(a_follower_that_a_snapshot_did_not_help_soon_gets_another),
        TEST(messages_are_dropped_during_an_install),
        TEST(an_announced_commit_counts_only_for_that_very_entry),
        TEST(a_follower_that_is_listening_gets_each_entry_at_once),
        cmocka_unit_test(a_member_that_does_not_vote_is_fed_too),
        TEST(thousands_of_entries_can_be_in_flight),
        TEST(a_follower_whose_log_has_not_matched_is_offered_one_entry_at_a_time),
        cmocka_unit_test(nodes_time_out_at_different_moments),
        TEST(a_node_that_lost_a_write_acts_in_elections_as_if_it_had_it),
        TEST(impossible_appends_are_rejected),
        TEST(a_term_that_could_overflow_is_rejected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
