/* From the peers inwards: Raft's messages are checked and corrected before the library sees them.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/memory.h"
#include "proto/protobuf.h"
#include "replication/raft/adapter.h"

enum {
    /* From this version on, the library tells the result of a pre-vote from that of a vote. */
    VOTE_MESSAGE_VERSION = 2
};

static bool has_sound_payload(const Wire__Entry *entry, bool is_first)
{
    if (entry->kind != ENTRY_MEMBERSHIP)
        return !is_first && (entry->kind == ENTRY_BATCH || entry->kind == ENTRY_NO_OP) &&
               entry->payload.len <= ENTRY_MAX_SIZE;
    struct membership membership;
    struct error unused;
    return membership_decode_formed(protobuf_slice(entry->payload), &membership, &unused);
}

static bool is_well_formed(const Wire__Append *append)
{
    uint64_t term = append->previous_term;
    if ((append->previous_index == 0) != (term == 0) || append->previous_index > INT64_MAX)
        return false;
    for (size_t i = 0; i < append->n_entries; i++) {
        const Wire__Entry *entry = append->entries[i];
        bool is_first = append->previous_index + i == 0;
        if (!has_sound_payload(entry, is_first) || entry->term < MAX(term, 1))
            return false;
        term = entry->term;
    }
    return term <= append->term;
}

/* The library's own answer to a stale Append has an uninitialised index, and reads as a success if
 * that Append began the log. A sender that had been elected again meanwhile would commit on it. */
static void tell_of_newer_term(struct consensus *consensus, int peer)
{
    Wire__AppendResult result = WIRE__APPEND_RESULT__INIT;
    result.term = adapter_term(consensus);
    consensus->output->send(consensus->output, peer, &result.base);
}

/* The library rejects an Append that starts among compacted entries, unless it starts the log: then
 * it takes them for new ones, and appends them at the end. Whatever is committed is the same in the
 * leader's log, so it can be passed over unseen. */
static void skip_committed(const struct log *log, Wire__Append *append)
{
    if (append->previous_index >= log->commit_index)
        return;
    size_t skipped = MIN(log->commit_index - append->previous_index, append->n_entries);
    if (skipped > 0)
        append->entries += skipped;
    append->n_entries -= skipped;
    append->previous_index = log->commit_index;
    append->previous_term = log_term_at(log, log->commit_index);
}

/* The library takes any amount while the disk is stuck. The leader will send these again. */
static void drop_entries_if_congested(const struct log *log, Wire__Append *append)
{
    if (log_is_congested(log) && log->durable_index < log->last.index)
        append->n_entries = 0;
}

/* A leader sends nothing when it commits, so followers would wait a heartbeat to apply. An entry
 * with the announced index and term has the same log before it as the committed one. */
static void commit_if_announced(struct consensus *consensus)
{
    struct log *log = &consensus->journal->log;
    if (log_has(log, consensus->announced_commit))
        log_raise_commit(log, consensus->announced_commit.index);
}

/* The library sees only the terms: no payload, and no entry as a membership. */
static void step_append(struct consensus *consensus, int peer, const Wire__Append *append)
{
    struct step_entries entries = {
        .views = must_calloc(append->n_entries, sizeof *entries.views),
        .received = append->entries,
    };
    for (size_t i = 0; i < append->n_entries; i++)
        entries.views[i] = (struct raft_entry){append->entries[i]->term, RAFT_COMMAND, {0}, NULL};
    struct raft_message message = {
        .type = RAFT_APPEND_ENTRIES,
        .append_entries = {.term = append->term,
                           .prev_log_index = append->previous_index,
                           .prev_log_term = append->previous_term,
                           .leader_commit = append->commit_index,
                           .entries = entries.views,
                           .n_entries = (unsigned)append->n_entries},
    };
    adapter_step_message(consensus, peer, &message, &entries);
    free(entries.views);
}

/* Raft rules this out, and the library would write a follower's state over the leader's. */
static bool is_from_second_leader(const struct consensus *consensus, const Wire__Append *append)
{
    return append->term == adapter_term(consensus) && consensus_role(consensus) == ROLE_LEADER;
}

static bool receive_append(struct consensus *consensus, int peer, Wire__Append append)
{
    struct log *log = &consensus->journal->log;
    if (!is_well_formed(&append) || is_from_second_leader(consensus, &append))
        return false;
    if (append.term < adapter_term(consensus)) {
        tell_of_newer_term(consensus, peer);
        return true;
    }
    skip_committed(log, &append);
    if (append.n_entries > 0 && append.entries[0]->term < append.previous_term)
        return false;
    drop_entries_if_congested(log, &append);
    step_append(consensus, peer, &append);

    consensus->leader = peer;
    consensus->leader_heard_ms = adapter_now_ms(consensus);
    consensus->campaign_early_ms = NEVER;
    consensus->rivals = (struct rivals){0};
    memset(consensus->rival_last, 0, sizeof consensus->rival_last);
    commit_if_announced(consensus);
    return true;
}

/* A rejection that was overtaken by a success would send the next index below the match, from
 * where the library never brings it back, and that follower would starve. */
static void disarm_stale_rejection(struct raft_append_entries_result *result, uint64_t match_index)
{
    if (result->rejected != 0 && result->rejected <= match_index)
        result->rejected = result->last_log_index = 0;
}

static void receive_append_result(struct consensus *consensus, int peer,
                                  const Wire__AppendResult *result)
{
    if (consensus_role(consensus) != ROLE_LEADER)
        return;
    struct raft_message message = {
        .type = RAFT_APPEND_ENTRIES_RESULT,
        .append_entries_result = {.term = result->term,
                                  .rejected = result->rejected,
                                  .last_log_index = result->last_index},
    };
    consensus->rival_last[peer] = (struct log_position){0};
    disarm_stale_rejection(&message.append_entries_result, consensus_match_index(consensus, peer));
    if (result->term == adapter_term(consensus))
        consensus_follower_is_listening(consensus, peer);
    adapter_step_message(consensus, peer, &message, NULL);
}

/* The library refuses every vote for as long as it remembers a leader, and forgets one only when
 * its own timer runs out. The first to campaign would always lose. */
static bool has_given_up_on_leader(const struct consensus *consensus)
{
    return consensus_leader(consensus) == NO_PEER;
}

/* A node that is asked for its vote has one, even if its promotion has not reached it yet. The
 * library would refuse, and there might be no majority without it. */
static void step_as_voter(struct consensus *consensus, int peer, struct raft_message *request)
{
    struct raft_server *self = consensus->raft.configuration.servers;
    while (self->id != identity_self(consensus->identity)->id)
        self++;
    int role = self->role;
    self->role = RAFT_VOTER;
    adapter_step_message(consensus, peer, request, NULL);
    self->role = role;
}

static void receive_vote_request(struct consensus *consensus, int peer,
                                 const Wire__VoteRequest *request)
{
    if (!adapter_may_elect(consensus,
                           (struct log_position){request->last_index, request->last_term}))
        return;
    rivals_take_request(consensus, peer, request);
    struct raft_message message = {
        .type = RAFT_REQUEST_VOTE,
        .request_vote = {.version = VOTE_MESSAGE_VERSION,
                         .term = request->term,
                         .candidate_id = consensus->identity->peers[peer].id,
                         .last_log_index = request->last_index,
                         .last_log_term = request->last_term,
                         .disrupt_leader =
                             request->disrupt_leader || has_given_up_on_leader(consensus),
                         .pre_vote = request->pre_vote},
    };
    step_as_voter(consensus, peer, &message);
}

/* In any other role the library reads the wrong half of a union, and may take the term that a
 * pre-vote only proposed for one that has begun. */
static bool awaits_votes(const struct consensus *consensus)
{
    return consensus_role(consensus) == ROLE_CANDIDATE;
}

void adapter_step_vote(struct consensus *consensus, int peer, const Wire__VoteResult *result)
{
    struct raft_message message = {
        .type = RAFT_REQUEST_VOTE_RESULT,
        .request_vote_result = {.version = VOTE_MESSAGE_VERSION,
                                .term = result->term,
                                .vote_granted = result->granted,
                                .pre_vote = result->pre_vote},
    };
    adapter_step_message(consensus, peer, &message, NULL);
}

static void receive_vote_result(struct consensus *consensus, int peer,
                                const Wire__VoteResult *result)
{
    if (!awaits_votes(consensus))
        return;
    if (!rivals_take_answer(consensus, peer, result))
        adapter_step_vote(consensus, peer, result);
}

static void receive_timeout_now(struct consensus *consensus, int peer,
                                const Wire__TimeoutNow *order)
{
    if (!adapter_may_campaign(consensus))
        return;
    struct raft_message message = {
        .type = RAFT_TIMEOUT_NOW,
        .timeout_now = {.term = order->term,
                        .last_log_index = order->last_index,
                        .last_log_term = order->last_term},
    };
    adapter_step_message(consensus, peer, &message, NULL);
}

void consensus_announce_commit(struct consensus *consensus, struct log_position committed)
{
    if (committed.index > consensus->announced_commit.index)
        consensus->announced_commit = committed;
    if (log_has(&consensus->journal->log, committed))
        log_raise_commit(&consensus->journal->log, committed.index);
}

static uint64_t term_of(const Wire__Message *message)
{
    switch (message->body_case) {
    case WIRE__MESSAGE__BODY_APPEND:
        return message->append->term;
    case WIRE__MESSAGE__BODY_APPEND_RESULT:
        return message->append_result->term;
    case WIRE__MESSAGE__BODY_VOTE_REQUEST:
        return message->vote_request->term;
    case WIRE__MESSAGE__BODY_VOTE_RESULT:
        return message->vote_result->term;
    case WIRE__MESSAGE__BODY_TIMEOUT_NOW:
        return message->timeout_now->term;
    default:
        return 0;
    }
}

/* Elections would take such a term round to 0. */
static bool could_overflow(uint64_t term)
{
    return term > INT64_MAX;
}

/* During an install the library has the new log and the journal the old one, so the library could
 * commit entries that the journal lacks. Any message may be lost. */
static bool takes_messages(const struct consensus *consensus)
{
    return !consensus->installing && !consensus->failed;
}

bool consensus_receive(struct consensus *consensus, int peer, const Wire__Message *message)
{
    if (!takes_messages(consensus))
        return true;
    if (could_overflow(term_of(message)))
        return false;

    switch (message->body_case) {
    case WIRE__MESSAGE__BODY_APPEND:
        return receive_append(consensus, peer, *message->append);
    case WIRE__MESSAGE__BODY_APPEND_RESULT:
        receive_append_result(consensus, peer, message->append_result);
        return true;
    case WIRE__MESSAGE__BODY_VOTE_REQUEST:
        receive_vote_request(consensus, peer, message->vote_request);
        return true;
    case WIRE__MESSAGE__BODY_VOTE_RESULT:
        receive_vote_result(consensus, peer, message->vote_result);
        return true;
    case WIRE__MESSAGE__BODY_TIMEOUT_NOW:
        receive_timeout_now(consensus, peer, message->timeout_now);
        return true;
    default:
        return false;
    }
}
