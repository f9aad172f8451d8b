/* The adapter's corrections to libraft, one by one: a single node, given hand-made messages. */
#include <setjmp.h>
#include <stdlib.h>

#include "replication/raft/consensus.h"
#include "replication/tests/sim_disk.h"
#include "replication/tests/sim_host.h"

#include <cmocka.h>

#include "proto/base/memory.h"

/* The node under test is A. */
enum {
    A,
    B,
    C,
    MAX_SCRIPTED_ENTRIES = 16
};

/* The last of each kind of message to one peer. A term of 0 means none. */
struct sent {
    Wire__VoteRequest vote_request;
    Wire__VoteResult vote_result;
    Wire__AppendResult append_result;
    struct log_position previous;
    uint64_t entry_count; /* in all Appends */
    uint64_t snapshot_count;
};

struct bench {
    struct sim_clock clock;
    struct sim_machine machine;
    struct sim_loop loop;
    struct sim_disk *disk;
    struct identity identity;
    struct journal journal;
    struct consensus_output output;
    struct consensus *consensus;
    struct sent sent[3];
    uint64_t next_turn_ms;
};

static struct sent *sent_to(struct consensus_output *output, int peer)
{
    return &CONTAINER_OF(output, struct bench, output)->sent[peer];
}

static void on_send(struct consensus_output *output, int peer, const ProtobufCMessage *body)
{
    if (body->descriptor == &wire__vote_request__descriptor)
        sent_to(output, peer)->vote_request = *(const Wire__VoteRequest *)body;
    if (body->descriptor == &wire__vote_result__descriptor)
        sent_to(output, peer)->vote_result = *(const Wire__VoteResult *)body;
    if (body->descriptor == &wire__append_result__descriptor)
        sent_to(output, peer)->append_result = *(const Wire__AppendResult *)body;
}

static void on_send_entries(struct consensus_output *output, int peer, struct log_position previous,
                            uint64_t count)
{
    sent_to(output, peer)->previous = previous;
    sent_to(output, peer)->entry_count += count;
}

static void on_send_snapshot(struct consensus_output *output, int peer)
{
    sent_to(output, peer)->snapshot_count++;
}

static uint64_t no_turn(struct sim_loop *loop, struct mail_queue *inbox, struct mail_queue *outbox)
{
    (void)loop, (void)inbox, (void)outbox;
    return NEVER;
}

static void start(struct bench *bench)
{
    struct error error;
    struct store_contents contents;
    struct store *store = store_open(sim_disk_interface(bench->disk), 4096, &contents, &error);
    assert_non_null(store);
    journal_init(&bench->journal, &bench->loop.host, store, &contents);
    store_contents_release(&contents);
    if (bench->journal.state.term == 0) {
        bench->journal.state = (struct store_state){.node_id = 1, .term = 1};
        struct entry *first = entry_create((struct log_position){1, 1}, ENTRY_MEMBERSHIP, 0);
        assert_true(journal_save_state_now(&bench->journal, &error));
        assert_true(journal_append_now(&bench->journal, first, &error));
    }
    bench->consensus = consensus_start(&bench->identity, &bench->journal, &bench->loop.host,
                                       &bench->output, &error);
    assert_non_null(bench->consensus);
}

static void stop(struct bench *bench)
{
    sim_loop_halt(&bench->loop);
    consensus_destroy(bench->consensus);
    journal_release(&bench->journal);
}

/* Of the three members, the first `voters` vote. */
static struct bench *create_bench(int voters, uint64_t seed)
{
    struct bench *bench = must_calloc(1, sizeof *bench);
    struct error error;
    bench->clock.random.state = seed;
    bench->machine.clock = &bench->clock;
    sim_loop_init(&bench->loop, &bench->machine);
    bench->loop.turn = no_turn;
    bench->disk = sim_disk_create(seed);
    bench->output = (struct consensus_output){on_send, on_send_entries, on_send_snapshot};
    for (int peer = A; peer <= C; peer++)
        membership_add(&bench->identity.membership, (uint64_t)peer + 1,
                       (char[]){(char)('a' + peer), '\0'}, "", peer < voters, &error);
    start(bench);
    return bench;
}

static void destroy_bench(struct bench *bench)
{
    stop(bench);
    sim_disk_destroy(bench->disk);
    sim_clock_release(&bench->clock);
    free(bench);
}

static int set_up(void **state)
{
    *state = create_bench(3, 1);
    return 0;
}

static int tear_down(void **state)
{
    assert_null(consensus_failure(((struct bench *)*state)->consensus));
    destroy_bench(*state);
    return 0;
}

static struct alarm now(struct bench *bench)
{
    return (struct alarm){bench->loop.host.monotonic_ms(&bench->loop.host), NEVER};
}

static void turn(struct bench *bench)
{
    struct alarm alarm = now(bench);
    consensus_turn(bench->consensus, &alarm);
    bench->next_turn_ms = alarm.next_ms;
}

static void begin_write(struct bench *bench)
{
    struct alarm alarm = now(bench);
    journal_turn(&bench->journal, &alarm);
}

static void end_write(struct bench *bench)
{
    sim_loop_halt(&bench->loop);
    turn(bench);
}

static void write_all(struct bench *bench)
{
    begin_write(bench);
    end_write(bench);
}

static void wait_ms(struct bench *bench, uint64_t duration_ms)
{
    for (; duration_ms > 0; duration_ms--) {
        bench->clock.now_us += US_PER_MS;
        turn(bench);
    }
}

#define RECEIVE(bench, peer, kind, field, ...)                                                     \
    consensus_receive(                                                                             \
        (bench)->consensus, peer,                                                                  \
        &(Wire__Message){.body_case = WIRE__MESSAGE__BODY_##kind, .field = __VA_ARGS__})

/* `terms` has a digit for each entry. */
static bool append(struct bench *bench, int peer, uint64_t term, struct log_position previous,
                   const char *terms, uint64_t commit_index)
{
    Wire__Entry entries[MAX_SCRIPTED_ENTRIES];
    Wire__Entry *pointers[MAX_SCRIPTED_ENTRIES];
    Wire__Append message = {.term = term,
                            .previous_index = previous.index,
                            .previous_term = previous.term,
                            .commit_index = commit_index,
                            .n_entries = strlen(terms),
                            .entries = pointers};
    for (size_t i = 0; i < message.n_entries; i++) {
        entries[i] = (Wire__Entry){.term = (uint64_t)(terms[i] - '0'), .kind = ENTRY_NO_OP};
        pointers[i] = &entries[i];
    }
    return RECEIVE(bench, peer, APPEND, append, &message);
}

static struct log_position at(uint64_t index, uint64_t term)
{
    return (struct log_position){index, term};
}

static void answer_append(struct bench *bench, int peer, uint64_t rejected, uint64_t last_index)
{
    Wire__AppendResult result = {
        .term = bench->journal.state.term, .rejected = rejected, .last_index = last_index};
    assert_true(RECEIVE(bench, peer, APPEND_RESULT, append_result, &result));
}

static void grant_vote(struct bench *bench, int peer, uint64_t term, bool pre_vote)
{
    Wire__VoteResult result = {.term = term, .granted = true, .pre_vote = pre_vote};
    assert_true(RECEIVE(bench, peer, VOTE_RESULT, vote_result, &result));
}

static bool gives_pre_vote(struct bench *bench, int peer, uint64_t term, struct log_position last)
{
    Wire__VoteRequest request = {
        .term = term, .last_index = last.index, .last_term = last.term, .pre_vote = true};
    bench->sent[peer].vote_result.granted = false;
    assert_true(RECEIVE(bench, peer, VOTE_REQUEST, vote_request, &request));
    return bench->sent[peer].vote_result.granted;
}

static void order_to_stand(struct bench *bench, int peer, struct log_position last)
{
    Wire__TimeoutNow order = {
        .term = bench->journal.state.term, .last_index = last.index, .last_term = last.term};
    assert_true(RECEIVE(bench, peer, TIMEOUT_NOW, timeout_now, &order));
}

/* Returns how long it took. */
static uint64_t wait_until_it_stands(struct bench *bench)
{
    uint64_t waited_ms = 0;
    for (; consensus_role(bench->consensus) != ROLE_CANDIDATE; waited_ms++) {
        assert_in_range(waited_ms, 0, 2 * ELECTION_TIMEOUT_MS);
        wait_ms(bench, 1);
    }
    return waited_ms;
}

/* In term 2, with its own entry at index 2. */
static void elect(struct bench *bench)
{
    wait_until_it_stands(bench);
    grant_vote(bench, B, 2, true);
    grant_vote(bench, B, 2, false);
    assert_int_equal(consensus_role(bench->consensus), ROLE_LEADER);
    turn(bench);
    write_all(bench);
}

static void submit(struct bench *bench, int count)
{
    for (int i = 0; i < count; i++) {
        struct log_position next = at(bench->journal.log.last.index + 1, bench->journal.state.term);
        consensus_submit(bench->consensus, entry_create(next, ENTRY_NO_OP, 0));
    }
}

static void entries_that_a_snapshot_covers_are_not_appended_again(void **state)
{
    struct bench *bench = *state;
    append(bench, B, 2, at(1, 1), "2222", 5);
    write_all(bench);
    consensus_compact(bench->consensus, at(5, 2), 5);

    append(bench, B, 2, at(2, 2), "2222", 5);
    assert_int_equal(bench->journal.log.last.index, 6);
    assert_int_equal(bench->journal.log.durable_index, 5);
}

static void the_answer_to_a_stale_append_names_no_index(void **state)
{
    struct bench *bench = *state;
    append(bench, B, 3, at(1, 1), "33", 1);
    append(bench, C, 2, at(2, 2), "2", 1);
    assert_int_equal(bench->sent[C].append_result.term, 3);
    assert_int_equal(bench->sent[C].append_result.rejected, 0);
    assert_int_equal(bench->sent[C].append_result.last_index, 0);
    assert_int_equal(consensus_leader(bench->consensus), B);
}

static void a_stale_rejection_does_not_starve_a_follower(void **state)
{
    struct bench *bench = *state;
    elect(bench);
    submit(bench, 4);
    answer_append(bench, B, 0, 4);
    answer_append(bench, B, 6, 4); /* which makes the leader probe at the match */
    answer_append(bench, B, 4, 1);
    wait_ms(bench, HEARTBEAT_MS);
    assert_int_equal(bench->sent[B].previous.index, 4);
}

static void a_late_vote_does_not_disturb_a_follower(void **state)
{
    struct bench *bench = *state;
    append(bench, B, 2, at(1, 1), "2", 1);
    grant_vote(bench, C, 7, true);
    assert_int_equal(bench->journal.state.term, 2);
}

static void a_late_vote_does_not_disturb_a_leader(void **state)
{
    struct bench *bench = *state;
    elect(bench);
    grant_vote(bench, C, 3, true);
    assert_int_equal(consensus_role(bench->consensus), ROLE_LEADER);
}

static void a_write_of_entries_that_were_cut_does_not_count_for_their_replacements(void **state)
{
    struct bench *bench = *state;
    append(bench, B, 2, at(1, 1), "222", 1);
    begin_write(bench);
    append(bench, C, 3, at(2, 2), "33", 1);
    end_write(bench);
    assert_int_equal(bench->sent[C].append_result.last_index, 2);
    write_all(bench);
    assert_int_equal(bench->sent[C].append_result.last_index, 4);

    append(bench, B, 4, at(2, 2), "4", 1);
    turn(bench);
    assert_int_equal(bench->sent[B].append_result.last_index, 0);
}

static void a_sole_voter_leads_each_time_in_a_new_term(void **state)
{
    (void)state;
    struct bench *bench = create_bench(1, 1);
    uint64_t term = bench->journal.state.term;
    assert_int_equal(consensus_role(bench->consensus), ROLE_LEADER);
    stop(bench);
    sim_disk_lose_power(bench->disk);
    start(bench);
    assert_true(bench->journal.state.term > term);
    destroy_bench(bench);
}

static void the_commit_index_never_goes_back(void **state)
{
    struct bench *bench = *state;
    append(bench, B, 2, at(1, 1), "222", 1);
    consensus_announce_commit(bench->consensus, at(4, 2));
    write_all(bench);
    assert_int_equal(bench->journal.log.commit_index, 4);
}

static void a_leader_opens_its_term_with_an_entry(void **state)
{
    struct bench *bench = *state;
    elect(bench);
    assert_false(consensus_has_committed_in_term(bench->consensus));
    answer_append(bench, B, 0, 2);
    assert_true(consensus_has_committed_in_term(bench->consensus));
}

static void a_follower_votes_as_soon_as_it_has_given_up_on_its_leader(void **state)
{
    struct bench *bench = *state;
    append(bench, B, 2, at(1, 1), "", 1);
    assert_false(gives_pre_vote(bench, C, 3, at(1, 1)));
    bench->clock.now_us += ELECTION_TIMEOUT_MS * US_PER_MS;
    assert_true(gives_pre_vote(bench, C, 3, at(1, 1)));

    append(bench, B, 2, at(1, 1), "", 1);
    consensus_link_lost(bench->consensus, B);
    assert_true(gives_pre_vote(bench, C, 3, at(1, 1)));
}

static void a_new_term_has_no_leader_yet(void **state)
{
    struct bench *bench = *state;
    append(bench, B, 2, at(1, 1), "", 1);
    Wire__VoteRequest request = {
        .term = 3, .last_index = 1, .last_term = 1, .disrupt_leader = true};
    RECEIVE(bench, C, VOTE_REQUEST, vote_request, &request);
    assert_int_equal(consensus_leader(bench->consensus), NO_PEER);
}

static void a_candidate_is_told_that_its_term_is_behind(void **state)
{
    struct bench *bench = *state;
    append(bench, B, 5, at(1, 1), "", 1);
    assert_false(gives_pre_vote(bench, C, 3, at(9, 2)));
    assert_int_equal(bench->sent[C].vote_result.term, 5);
}

static void a_successor_may_depose_a_leader_only_at_its_first_try(void **state)
{
    struct bench *bench = *state;
    append(bench, B, 2, at(1, 1), "", 1);
    order_to_stand(bench, B, at(1, 1));
    assert_true(bench->sent[C].vote_request.disrupt_leader);
    wait_ms(bench, 2 * ELECTION_TIMEOUT_MS);
    assert_true(bench->sent[C].vote_request.term > 3);
    assert_false(bench->sent[C].vote_request.disrupt_leader);
}

static void a_follower_stands_early_when_the_leaders_link_is_reset(void **state)
{
    struct bench *bench = *state;
    append(bench, B, 2, at(1, 1), "2", 1);
    consensus_link_lost(bench->consensus, B);
    wait_ms(bench, 10);
    write_all(bench);
    assert_in_range(wait_until_it_stands(bench), 0, 2);
    assert_true(bench->sent[C].vote_request.pre_vote);

    bench->sent[C].vote_request.term = 0;
    wait_ms(bench, ELECTION_TIMEOUT_MS - 3);
    assert_int_equal(bench->sent[C].vote_request.term, 0);
}

static void a_follower_that_a_snapshot_did_not_help_soon_gets_another(void **state)
{
    struct bench *bench = *state;
    elect(bench);
    submit(bench, 4);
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
    append(bench, B, 2, at(9, 2), "", 9);
    consensus_begin_install(bench->consensus, at(9, 2));
    append(bench, C, 3, at(9, 2), "", 9);
    assert_int_equal(bench->journal.log.commit_index, 1);
    consensus_end_install(bench->consensus);
    assert_int_equal(bench->sent[B].append_result.term, 2);
    assert_int_equal(bench->sent[B].append_result.last_index, 9);
}

static void an_announced_commit_counts_only_for_that_very_entry(void **state)
{
    struct bench *bench = *state;
    append(bench, B, 2, at(1, 1), "22", 1);
    consensus_announce_commit(bench->consensus, at(3, 3));
    assert_int_equal(bench->journal.log.commit_index, 1);
    append(bench, C, 3, at(2, 2), "3", 1);
    assert_int_equal(bench->journal.log.commit_index, 3);
}

static void a_follower_that_is_listening_gets_each_entry_at_once(void **state)
{
    struct bench *bench = *state;
    elect(bench);
    answer_append(bench, C, 0, 2);
    for (int beat = 0; beat < 4; beat++) {
        answer_append(bench, B, 0, 2);
        consensus_follower_is_listening(bench->consensus, C);
        wait_ms(bench, HEARTBEAT_MS + 1);
    }
    bench->sent[C].entry_count = 0;
    submit(bench, 1);
    assert_int_equal(bench->sent[C].entry_count, 1);
}

static void a_member_that_does_not_vote_is_fed_too(void **state)
{
    (void)state;
    struct bench *bench = create_bench(2, 1);
    elect(bench);
    wait_ms(bench, HEARTBEAT_MS);
    assert_true(bench->sent[C].entry_count > 0);
    assert_true(bench->next_turn_ms > now(bench).now_ms + 1);
    destroy_bench(bench);
}

static void thousands_of_entries_can_be_in_flight(void **state)
{
    struct bench *bench = *state;
    elect(bench);
    answer_append(bench, B, 0, 2);
    bench->sent[B].entry_count = 0;
    submit(bench, 2000);
    assert_int_equal(bench->sent[B].entry_count, 2000);
}

static void a_follower_whose_log_has_not_matched_is_offered_one_entry_at_a_time(void **state)
{
    struct bench *bench = *state;
    elect(bench);
    submit(bench, 100);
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
    assert_int_not_equal(wait_until_it_stands(first), wait_until_it_stands(second));
    destroy_bench(first);
    destroy_bench(second);
}

static void a_node_that_lost_a_write_acts_in_elections_as_if_it_had_it(void **state)
{
    struct bench *bench = *state;
    append(bench, B, 2, at(1, 1), "", 1);
    bench->journal.state.lost = at(3, 2);
    order_to_stand(bench, B, at(1, 1));
    wait_ms(bench, 3 * ELECTION_TIMEOUT_MS);
    assert_int_equal(consensus_role(bench->consensus), ROLE_FOLLOWER);
    assert_false(gives_pre_vote(bench, C, 3, at(2, 2)));
    assert_true(gives_pre_vote(bench, C, 3, at(3, 2)));
}

static void impossible_appends_are_rejected(void **state)
{
    struct bench *bench = *state;
    append(bench, B, 3, at(1, 1), "33", 3);
    assert_false(append(bench, B, 3, at(3, 3), "4", 3));
    assert_false(append(bench, B, 3, at(3, 3), "2", 3));
    assert_false(append(bench, B, 3, at(1, 1), "222", 3));
    assert_false(append(bench, B, 3, at(0, 0), "1", 3));
    assert_false(append(bench, B, 3, at(3, 0), "3", 3));
    assert_false(append(bench, B, 3, at(UINT64_MAX, 3), "3", 3));
    assert_int_equal(bench->journal.log.last.index, 3);
}

/* The next election would take it round to 0. */
static void a_term_that_could_overflow_is_rejected(void **state)
{
    struct bench *bench = *state;
    Wire__VoteRequest request = {.term = UINT64_MAX, .last_index = 1, .last_term = 1};
    assert_false(append(bench, B, UINT64_MAX, at(1, 1), "", 1));
    assert_false(RECEIVE(bench, B, VOTE_REQUEST, vote_request, &request));
    assert_int_equal(bench->journal.state.term, 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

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
        TEST(the_commit_index_never_goes_back),
        TEST(a_leader_opens_its_term_with_an_entry),
        TEST(a_follower_votes_as_soon_as_it_has_given_up_on_its_leader),
        TEST(a_new_term_has_no_leader_yet),
        TEST(a_candidate_is_told_that_its_term_is_behind),
        TEST(a_successor_may_depose_a_leader_only_at_its_first_try),
        TEST(a_follower_stands_early_when_the_leaders_link_is_reset),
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
