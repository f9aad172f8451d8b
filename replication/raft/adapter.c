/* From the library outwards: an update becomes changes to the journal, and messages. */
#include "replication/raft/adapter.h"

#include <sys/param.h>

#include "proto/protobuf.h"

enum {
    RESUMED_ENTRIES_MAX = 256
};

static bool has_flag(const struct raft_update *update, unsigned flag)
{
    return (update->flags & flag) != 0;
}

static void mirror_term_and_vote(struct consensus *consensus)
{
    struct store_state *state = &consensus->journal->state;
    uint64_t term = raft_current_term(&consensus->raft);
    uint64_t voted_for = raft_voted_for(&consensus->raft);
    if (term == state->term && voted_for == state->voted_for)
        return;
    /* raft_leader() is of no use: it goes on naming the old leader after the term has risen. */
    if (term != state->term) {
        consensus->leader = NO_PEER;
        consensus->rivals = (struct rivals){0};
    }
    state->term = term;
    state->voted_for = voted_for;
    journal_state_changed(consensus->journal);
}

static void mirror_entries(struct consensus *consensus, const struct raft_update *update,
                           const struct step_entries *entries)
{
    struct log *log = &consensus->journal->log;
    for (unsigned i = 0; i < update->entries.n; i++) {
        struct raft_entry *view = &update->entries.batch[i];
        struct log_position position = {update->entries.index + i, view->term};
        if (entries == NULL) {
            raft_free(view->buf.base); /* of the library's own barrier */
            log_append(log, entry_create(position, ENTRY_NO_OP, 0));
        } else if (entries->submitted != NULL) {
            log_append(log, entries->submitted);
        } else {
            const Wire__Entry *entry = entries->received[view - entries->views];
            log_append(log, entry_copy_of(position, (enum entry_kind)entry->kind,
                                          protobuf_slice(entry->payload)));
        }
    }
}

/* The library's own index knows nothing of commits that were announced, so it may be lower. */
static void mirror_commit_index(struct consensus *consensus)
{
    log_raise_commit(&consensus->journal->log, raft_commit_index(&consensus->raft));
}

/* A transferee that can send but not hear would otherwise depose leader after leader. */
static bool may_disrupt(const struct raft_request_vote *request, const struct raft_event *cause)
{
    return request->disrupt_leader && cause->type != RAFT_TIMEOUT;
}

/* The library answers a pre-vote in the candidate's own term, so the node with the best log might
 * never learn that its term is behind. */
static uint64_t term_for_candidate(const struct consensus *consensus,
                                   const struct raft_request_vote_result *result)
{
    return MAX(result->term, adapter_term(consensus));
}

/* Until a peer's log has matched, the library offers it the whole window at each heartbeat and at
 * each step back, and the answers wait behind all that. It takes none of those entries as sent. */
static uint64_t entries_to_offer(const struct consensus *consensus, int peer, uint64_t count)
{
    return consensus_match_index(consensus, peer) == 0 ? MIN(count, 1) : count;
}

/* A new leader takes two round trips to find where a shorter log ends, and commits nothing
 * meanwhile. A rival has said so in its request. Like any Append, this one may be rejected. */
bool adapter_resume_where_rival_ended(struct consensus *consensus, int peer)
{
    const struct log *log = &consensus->journal->log;
    struct log_position its_last = consensus->rival_last[peer];
    if (consensus_match_index(consensus, peer) != 0 || !log_has(log, its_last) ||
        log->last.index - its_last.index > RESUMED_ENTRIES_MAX)
        return false;
    consensus->output->send_entries(consensus->output, peer, its_last,
                                    log->last.index - its_last.index);
    return true;
}

/* The library has the leader step back over a divergent log one entry for each round trip. */
static uint64_t index_to_resume_after(struct consensus *consensus,
                                      const struct raft_append_entries_result *result)
{
    const struct log *log = &consensus->journal->log;
    if (result->rejected == 0)
        consensus->conflict_stride = 0;
    if (result->rejected <= log->commit_index || result->rejected > log->last.index)
        return result->last_log_index;
    uint64_t stride = MIN(consensus->conflict_stride + 1, result->rejected - log->commit_index);
    consensus->conflict_stride = 2 * stride;
    return result->rejected - stride;
}

/* The library offers a snapshot in place of a heartbeat, and a peer that has just restarted takes
 * none from a node that it does not know to be the leader. */
static void send_heartbeat_before_snapshot(struct consensus *consensus, int peer)
{
    struct consensus_output *output = consensus->output;
    if (!peer_set_has(consensus_listeners(consensus), peer))
        output->send_entries(output, peer, consensus->journal->log.snapshot, 0);
}

/* Field by field, because the library leaves the rest of a message uninitialised. */
static void send_message(struct consensus *consensus, const struct raft_message *message,
                         const struct raft_event *cause)
{
    struct consensus_output *output = consensus->output;
    int peer = identity_find(consensus->identity, message->server_id);
    if (peer == NO_PEER)
        return; /* a guest that has gone */

    switch (message->type) {
    case RAFT_REQUEST_VOTE: {
        Wire__VoteRequest body = WIRE__VOTE_REQUEST__INIT;
        body.term = message->request_vote.term;
        body.last_index = message->request_vote.last_log_index;
        body.last_term = message->request_vote.last_log_term;
        body.pre_vote = message->request_vote.pre_vote;
        body.disrupt_leader = may_disrupt(&message->request_vote, cause);
        output->send(output, peer, &body.base);
        break;
    }
    case RAFT_REQUEST_VOTE_RESULT: {
        Wire__VoteResult body = WIRE__VOTE_RESULT__INIT;
        body.term = term_for_candidate(consensus, &message->request_vote_result);
        body.granted = message->request_vote_result.vote_granted;
        body.pre_vote = message->request_vote_result.pre_vote;
        output->send(output, peer, &body.base);
        break;
    }
    case RAFT_APPEND_ENTRIES: {
        const struct raft_append_entries *append = &message->append_entries;
        struct log_position previous = {append->prev_log_index, append->prev_log_term};
        if (adapter_resume_where_rival_ended(consensus, peer))
            break;
        output->send_entries(output, peer, previous,
                             entries_to_offer(consensus, peer, append->n_entries));
        break;
    }
    case RAFT_APPEND_ENTRIES_RESULT: {
        Wire__AppendResult body = WIRE__APPEND_RESULT__INIT;
        body.term = message->append_entries_result.term;
        body.rejected = message->append_entries_result.rejected;
        body.last_index = index_to_resume_after(consensus, &message->append_entries_result);
        output->send(output, peer, &body.base);
        break;
    }
    case RAFT_INSTALL_SNAPSHOT:
        send_heartbeat_before_snapshot(consensus, peer);
        output->send_snapshot(output, peer);
        break;
    case RAFT_TIMEOUT_NOW: {
        Wire__TimeoutNow body = WIRE__TIMEOUT_NOW__INIT;
        body.term = message->timeout_now.term;
        body.last_index = message->timeout_now.last_log_index;
        body.last_term = message->timeout_now.last_log_term;
        output->send(output, peer, &body.base);
        break;
    }
    }
}

void adapter_step(struct consensus *consensus, struct raft_event *event,
                  const struct step_entries *entries)
{
    struct raft *raft = &consensus->raft;
    struct raft_update update;
    event->time = adapter_now_ms(consensus);
    int status = raft_step(raft, event, &update);
    if (status != 0) {
        consensus->failed = true;
        error_set(&consensus->failure, 0, "Raft cannot go on: %s", raft_strerror(status));
        return;
    }

    mirror_term_and_vote(consensus);
    if (has_flag(&update, RAFT_UPDATE_STATE) && raft_state(raft) != RAFT_FOLLOWER) {
        consensus->leader = NO_PEER;
        consensus->role_since_ms = event->time;
        memset(consensus->follower_heard_ms, 0, sizeof consensus->follower_heard_ms);
    }
    if (has_flag(&update, RAFT_UPDATE_ENTRIES))
        mirror_entries(consensus, &update, entries);
    if (has_flag(&update, RAFT_UPDATE_SNAPSHOT)) {
        consensus->installing = true;
        consensus->install = update.snapshot.metadata;
    }
    mirror_commit_index(consensus);
    adapter_follow_membership(consensus);
    for (unsigned i = 0; i < update.messages.n; i++)
        send_message(consensus, &update.messages.batch[i], event);
}

void adapter_step_message(struct consensus *consensus, int peer, struct raft_message *message,
                          const struct step_entries *entries)
{
    const struct member *sender = &consensus->identity->peers[peer];
    message->server_id = sender->id;
    message->server_address = sender->name;
    adapter_step(consensus, &(struct raft_event){.type = RAFT_RECEIVE, .receive.message = message},
                 entries);
}
