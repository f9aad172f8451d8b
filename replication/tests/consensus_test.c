/* The workarounds of docs/libraft.md that concern replication and snapshots. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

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
    write_all(bench);
    assert_int_equal(bench->sent[B].append_result.last_index, 3);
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

static void lead_with_c_behind_the_snapshot(struct bench *bench)
{
    bench_elect(bench);
    bench_submit(bench, 4);
    write_all(bench);
    answer_append(bench, B, 0, 6);
    consensus_compact(bench->consensus, at(4, 2), 4);
    answer_append(bench, C, 1, 0);
}

static void a_follower_that_a_snapshot_did_not_help_soon_gets_another(void **state)
{
    struct bench *bench = *state;
    lead_with_c_behind_the_snapshot(bench);
    assert_int_equal(bench->sent[C].snapshot_count, 1);

    consensus_compact(bench->consensus, at(6, 2), 6);
    for (int beat = 0; beat < 2 * ELECTION_TIMEOUT_MS / HEARTBEAT_MS; beat++) {
        wait_ms(bench, HEARTBEAT_MS);
        answer_append(bench, B, 0, 6);
        answer_append(bench, C, bench->sent[C].previous.index, 1);
    }
    assert_true(bench->sent[C].snapshot_count > 1);
}

static void end_install(struct bench *bench, struct log_position snapshot)
{
    Wire__SnapshotHeader header = {
        .index = snapshot.index, .term = snapshot.term, .membership_index = 1};
    header.membership = protobuf_bytes(buffer_slice(&bench->founders));
    consensus_end_install(bench->consensus, &header);
}

static void a_follower_goes_on_from_a_snapshot_that_came_out_of_band(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(9, 2), "", 9);
    consensus_begin_install(bench->consensus, at(9, 2));
    end_install(bench, at(9, 2));
    give_append(bench, B, 2, at(9, 2), "2", 9);
    assert_int_equal(bench->journal.log.last.index, 10);
}

static void messages_are_dropped_during_an_install(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(9, 2), "", 9);
    consensus_begin_install(bench->consensus, at(9, 2));
    give_append(bench, C, 3, at(9, 2), "", 9);
    assert_int_equal(bench->journal.log.commit_index, 1);
    end_install(bench, at(9, 2));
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

static void an_append_that_starts_the_log_does_not_repeat_what_was_compacted(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "2222", 5);
    write_all(bench);
    consensus_compact(bench->consensus, at(5, 2), 5);

    Wire__Entry first = {.term = 1,
                         .kind = ENTRY_MEMBERSHIP,
                         .payload = protobuf_bytes(buffer_slice(&bench->founders))};
    bench->sent[B] = (struct sent){0};
    give_entry(bench, at(0, 0), first);
    assert_int_equal(bench->journal.log.last.index, 5);
    assert_int_equal(bench->sent[B].append_result.last_index, 5);
}

static void a_divergent_log_sends_the_leader_back_in_growing_strides(void **state)
{
    struct bench *bench = *state;
    give_append(bench, B, 2, at(1, 1), "222222222222222", 1);
    int round_trips = 0;
    for (uint64_t probe = 16; probe > 1; probe = bench->sent[C].append_result.last_index) {
        give_append(bench, C, 3, at(probe, 3), "", 1);
        assert_int_equal(bench->sent[C].append_result.rejected, probe);
        assert_in_range(++round_trips, 1, 4);
    }
    assert_int_equal(bench->sent[C].append_result.last_index, 1);
}

static void a_follower_whose_disk_is_stuck_stops_taking_entries(void **state)
{
    struct bench *bench = *state;
    ProtobufCBinaryData payload = {CONGESTED_BYTES, must_calloc(1, CONGESTED_BYTES)};
    give_entry(bench, at(1, 1), (Wire__Entry){.term = 2, .kind = ENTRY_BATCH, .payload = payload});
    free(payload.data);
    give_append(bench, B, 2, at(2, 2), "2", 1);
    assert_int_equal(bench->journal.log.last.index, 2);
    assert_int_equal(consensus_leader(bench->consensus), B);
}

static void a_follower_that_restarts_hears_who_leads_before_it_is_sent_a_snapshot(void **state)
{
    struct bench *bench = *state;
    lead_with_c_behind_the_snapshot(bench);
    wait_ms(bench, HEARTBEAT_MS);

    consensus_link_lost(bench->consensus, C);
    for (int beat = 0; beat < 3; beat++) {
        bench->sent[C] = (struct sent){0};
        answer_append(bench, B, 0, 6);
        wait_ms(bench, HEARTBEAT_MS);
        assert_int_not_equal(bench->sent[C].append_count, 0);
    }
    assert_int_not_equal(bench->sent[C].snapshot_count, 0);
}

static void a_leader_rejects_an_append_of_its_own_term(void **state)
{
    struct bench *bench = *state;
    bench_elect(bench);
    assert_false(give_append(bench, B, 2, at(2, 2), "2", 1));
    assert_int_equal(bench->journal.log.last.index, 2);
}

/* With this variable, the default tracer prints the text that it otherwise formats for nothing. */
static void the_library_traces_nothing(void **state)
{
    (void)state;
    int original = dup(STDERR_FILENO);
    int trace = memfd_create("trace", 0);
    assert_int_equal(dup2(trace, STDERR_FILENO), STDERR_FILENO);
    setenv("LIBRAFT_TRACE", "1", 1);
    destroy_bench(create_bench(3, 1));
    unsetenv("LIBRAFT_TRACE");
    dup2(original, STDERR_FILENO);
    assert_int_equal(lseek(trace, 0, SEEK_END), 0);
    close(trace);
    close(original);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(entries_that_a_snapshot_covers_are_not_appended_again),
        BENCH_TEST(the_answer_to_a_stale_append_names_no_index),
        BENCH_TEST(a_stale_rejection_does_not_starve_a_follower),
        BENCH_TEST(a_write_of_entries_that_were_cut_does_not_count_for_their_replacements),
        BENCH_TEST(the_commit_index_never_goes_back),
        BENCH_TEST(a_leader_opens_its_term_with_an_entry),
        BENCH_TEST(a_follower_that_a_snapshot_did_not_help_soon_gets_another),
        BENCH_TEST(a_follower_goes_on_from_a_snapshot_that_came_out_of_band),
        BENCH_TEST(messages_are_dropped_during_an_install),
        BENCH_TEST(an_announced_commit_counts_only_for_that_very_entry),
        BENCH_TEST(a_follower_that_is_listening_gets_each_entry_at_once),
        BENCH_TEST(thousands_of_entries_can_be_in_flight),
        BENCH_TEST(a_follower_whose_log_has_not_matched_is_offered_one_entry_at_a_time),
        BENCH_TEST(impossible_appends_are_rejected),
        BENCH_TEST(a_term_that_could_overflow_is_rejected),
        BENCH_TEST(an_append_that_starts_the_log_does_not_repeat_what_was_compacted),
        BENCH_TEST(a_divergent_log_sends_the_leader_back_in_growing_strides),
        BENCH_TEST(a_follower_whose_disk_is_stuck_stops_taking_entries),
        BENCH_TEST(a_follower_that_restarts_hears_who_leads_before_it_is_sent_a_snapshot),
        BENCH_TEST(a_leader_rejects_an_append_of_its_own_term),
        cmocka_unit_test(the_library_traces_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
