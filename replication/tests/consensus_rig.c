#include "replication/tests/consensus_rig.h"

#include <stdlib.h>

#include "proto/base/memory.h"

static struct sent *sent_to(struct consensus_output *output, int peer)
{
    assert_true(peer == B || peer == C);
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
    sent_to(output, peer)->append_count++;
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

void bench_start(struct bench *bench)
{
    struct error error;
    struct store_contents contents;
    struct store *store = store_open(sim_disk_interface(bench->disk), 4096, &contents, &error);
    assert_non_null(store);
    journal_init(&bench->journal, &bench->loop.host, store, &contents);
    store_contents_release(&contents);
    if (bench->journal.state.term == 0 && bench->founders.size > 0) {
        bench->journal.state = (struct store_state){.node_id = 1, .term = 1};
        struct entry *first = entry_copy_of((struct log_position){1, 1}, ENTRY_MEMBERSHIP,
                                            buffer_slice(&bench->founders));
        assert_true(journal_save_state_now(&bench->journal, &error));
        log_append(&bench->journal.log, first);
        assert_true(journal_write_now(&bench->journal, &error));
    }
    bench->identity = (struct identity){.peers = {{.id = 1, .name = "a"}}, .known = peer_bit(SELF)};
    bench->consensus = consensus_start(&bench->identity, &bench->journal, &bench->loop.host,
                                       &bench->output, &error);
    assert_non_null(bench->consensus);
}

void bench_stop(struct bench *bench)
{
    sim_loop_halt(&bench->loop);
    consensus_destroy(bench->consensus);
    journal_release(&bench->journal);
}

struct buffer membership_with(int voters)
{
    struct membership membership = {.count = 3};
    for (int peer = A; peer <= C; peer++)
        membership.members[peer] =
            (struct member){.id = (uint64_t)peer + 1,
                            .role = peer < voters ? MEMBER_VOTER : MEMBER_REPLICA,
                            .name = {(char)('a' + peer)}};
    struct buffer bytes = {0};
    membership_encode(&membership, &bytes);
    return bytes;
}

static struct bench *create(struct buffer founders, uint64_t seed)
{
    struct bench *bench = must_calloc(1, sizeof *bench);
    bench->clock.random.state = seed;
    bench->machine.clock = &bench->clock;
    sim_loop_init(&bench->loop, &bench->machine);
    bench->loop.turn = no_turn;
    bench->disk = sim_disk_create(seed);
    bench->output = (struct consensus_output){on_send, on_send_entries, on_send_snapshot};
    bench->founders = founders;
    bench_start(bench);
    return bench;
}

struct bench *create_bench(int voters, uint64_t seed)
{
    return create(membership_with(voters), seed);
}

struct bench *create_bench_of(const struct membership *founders)
{
    struct buffer bytes = {0};
    if (founders != NULL)
        membership_encode(founders, &bytes);
    return create(bytes, 1);
}

void destroy_bench(struct bench *bench)
{
    bench_stop(bench);
    sim_disk_destroy(bench->disk);
    sim_clock_release(&bench->clock);
    buffer_release(&bench->founders);
    free(bench);
}

int bench_set_up(void **state)
{
    *state = create_bench(3, 1);
    return 0;
}

int bench_tear_down(void **state)
{
    assert_null(consensus_failure(((struct bench *)*state)->consensus));
    destroy_bench(*state);
    return 0;
}

uint64_t bench_now_ms(struct bench *bench)
{
    return bench->loop.host.monotonic_ms(&bench->loop.host);
}

static struct alarm now(struct bench *bench)
{
    return (struct alarm){bench_now_ms(bench), NEVER};
}

void bench_turn(struct bench *bench)
{
    struct alarm alarm = now(bench);
    consensus_turn(bench->consensus, &alarm);
    bench->next_turn_ms = alarm.next_ms;
}

void begin_write(struct bench *bench)
{
    struct alarm alarm = now(bench);
    journal_turn(&bench->journal, &alarm);
}

void end_write(struct bench *bench)
{
    sim_loop_halt(&bench->loop);
    bench_turn(bench);
}

void write_all(struct bench *bench)
{
    begin_write(bench);
    end_write(bench);
}

void wait_ms(struct bench *bench, uint64_t duration_ms)
{
    for (; duration_ms > 0; duration_ms--) {
        bench->clock.now_us += US_PER_MS;
        bench_turn(bench);
    }
}

bool give_append(struct bench *bench, int peer, uint64_t term, struct log_position previous,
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

void give_entry(struct bench *bench, struct log_position previous, Wire__Entry entry)
{
    Wire__Append message = {.term = 2,
                            .previous_index = previous.index,
                            .previous_term = previous.term,
                            .n_entries = 1,
                            .entries = &(Wire__Entry *){&entry}};
    assert_true(RECEIVE(bench, B, APPEND, append, &message));
}

struct log_position at(uint64_t index, uint64_t term)
{
    return (struct log_position){index, term};
}

void answer_append(struct bench *bench, int peer, uint64_t rejected, uint64_t last_index)
{
    Wire__AppendResult result = {
        .term = bench->journal.state.term, .rejected = rejected, .last_index = last_index};
    assert_true(RECEIVE(bench, peer, APPEND_RESULT, append_result, &result));
}

void grant_vote(struct bench *bench, int peer, uint64_t term, bool pre_vote)
{
    Wire__VoteResult result = {.term = term, .granted = true, .pre_vote = pre_vote};
    assert_true(RECEIVE(bench, peer, VOTE_RESULT, vote_result, &result));
}

bool gives_pre_vote(struct bench *bench, int peer, uint64_t term, struct log_position last)
{
    Wire__VoteRequest request = {
        .term = term, .last_index = last.index, .last_term = last.term, .pre_vote = true};
    bench->sent[peer].vote_result.granted = false;
    assert_true(RECEIVE(bench, peer, VOTE_REQUEST, vote_request, &request));
    return bench->sent[peer].vote_result.granted;
}

void order_to_campaign(struct bench *bench, int peer, struct log_position last)
{
    Wire__TimeoutNow order = {
        .term = bench->journal.state.term, .last_index = last.index, .last_term = last.term};
    assert_true(RECEIVE(bench, peer, TIMEOUT_NOW, timeout_now, &order));
}

uint64_t wait_until_it_campaigns(struct bench *bench)
{
    uint64_t waited_ms = 0;
    for (; consensus_role(bench->consensus) != ROLE_CANDIDATE; waited_ms++) {
        assert_in_range(waited_ms, 0, 2 * ELECTION_TIMEOUT_MS);
        wait_ms(bench, 1);
    }
    return waited_ms;
}

void bench_elect(struct bench *bench)
{
    wait_until_it_campaigns(bench);
    grant_vote(bench, B, 2, true);
    grant_vote(bench, B, 2, false);
    assert_int_equal(consensus_role(bench->consensus), ROLE_LEADER);
    bench_turn(bench);
    write_all(bench);
}

void bench_submit(struct bench *bench, int count)
{
    for (int i = 0; i < count; i++) {
        struct log_position next = at(bench->journal.log.last.index + 1, bench->journal.state.term);
        consensus_submit(bench->consensus, entry_create(next, ENTRY_NO_OP, 0));
    }
}
