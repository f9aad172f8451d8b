/* Keeps votes from splitting, and terms from rising in vain.
 *
 * Nodes lose their leader at about the same moment. Near ones take turns to campaign. Far ones have
 * no time for that, so their pre-vote requests cross, and each works out from them who goes first:
 * the longest log, then the leader's zone, then the first name. None of this bears on safety, since
 * a pre-vote promises nothing. */
#include <sys/param.h>

#include "replication/raft/adapter.h"

enum {
    /* A peer that is up is heard at every heartbeat. */
    PRESENT_MS = 4 * HEARTBEAT_MS
};

static bool campaigns_before_this_node(const struct identity *identity, int peer)
{
    bool is_preferred = identity_is_in_leader_zone(identity, peer);
    if (is_preferred != identity_is_in_leader_zone(identity, SELF))
        return is_preferred;
    return strcmp(identity->peers[peer].name, identity_self(identity)->name) < 0;
}

uint64_t rivals_rank(const struct consensus *consensus, peer_set rivals)
{
    uint64_t rank = 0;
    FOR_EACH_IN (consensus->identity->voters &rivals, other)
        rank += campaigns_before_this_node(consensus->identity, other);
    return rank;
}

static bool is_in_real_election(const struct consensus *consensus)
{
    return consensus_role(consensus) == ROLE_CANDIDATE &&
           !consensus->raft.candidate_state.in_pre_vote;
}

static bool is_yielding(const struct consensus *consensus)
{
    return adapter_now_ms(consensus) < consensus->rivals.yield_until_ms;
}

static bool seeks_pre_votes(const struct consensus *consensus)
{
    return consensus_role(consensus) == ROLE_CANDIDATE && !is_yielding(consensus) &&
           (!is_in_real_election(consensus) || consensus->rivals.pre_votes != 0);
}

static void ask_for_pre_vote(struct consensus *consensus, int peer)
{
    Wire__VoteRequest request = WIRE__VOTE_REQUEST__INIT;
    request.term = adapter_term(consensus) + 1;
    request.last_index = consensus->journal->log.last.index;
    request.last_term = consensus->journal->log.last.term;
    request.pre_vote = true;
    consensus->output->send(consensus->output, peer, &request.base);
}

/* The library would raise the term at once, and so discard the votes that slow disks are still
 * writing. A voter gives no pre-vote until its vote has left, so this round ends only after them.
 */
bool rivals_pre_vote_again(struct consensus *consensus)
{
    if (!is_in_real_election(consensus))
        return false;
    consensus->raft.election_timer_start = adapter_now_ms(consensus);
    consensus->rivals.pre_votes = peer_bit(SELF);
    FOR_EACH_IN (consensus->identity->voters & ~peer_bit(SELF), peer)
        ask_for_pre_vote(consensus, peer);
    return true;
}

static void count_pre_vote(struct consensus *consensus, int peer)
{
    if (!seeks_pre_votes(consensus))
        return;
    if (!is_in_real_election(consensus)) {
        adapter_step_vote(consensus, peer,
                          &(Wire__VoteResult){.term = adapter_term(consensus) + 1,
                                              .granted = true,
                                              .pre_vote = true});
        return;
    }
    consensus->rivals.pre_votes |= peer_bit(peer);
    if (peer_set_is_majority(consensus->rivals.pre_votes, consensus->identity->voters)) {
        consensus->raft.election_timer_start = 0;
        adapter_step(consensus, &(struct raft_event){.type = RAFT_TIMEOUT}, NULL);
    }
}

bool rivals_take_answer(struct consensus *consensus, int peer, const Wire__VoteResult *result)
{
    if (!result->pre_vote || result->term != adapter_term(consensus) + 1)
        return false;
    if (result->granted) {
        consensus->rivals.behind_ms[peer] = adapter_now_ms(consensus);
        count_pre_vote(consensus, peer);
    }
    return true;
}

/* The library grants a pre-vote and goes on with its own, so both win theirs and split the vote.
 * Only once for each rival, which may be unable to win. */
static void yield_to(struct consensus *consensus, int peer)
{
    struct rivals *rivals = &consensus->rivals;
    if (peer_set_has(rivals->yielded_to, peer))
        return;
    rivals->yielded_to |= peer_bit(peer);
    rivals->yield_until_ms = adapter_now_ms(consensus) + consensus_election_timeout_ms(consensus);
    consensus->campaign_early_ms = NEVER;
}

static bool goes_first(const struct consensus *consensus, int peer)
{
    struct log_position its_last = consensus->rival_last[peer];
    struct log_position last = consensus->journal->log.last;
    return log_position_before(its_last, last) ||
           (!log_position_before(last, its_last) && seeks_pre_votes(consensus) &&
            !campaigns_before_this_node(consensus->identity, peer));
}

void rivals_take_request(struct consensus *consensus, int peer, const Wire__VoteRequest *request)
{
    uint64_t now_ms = adapter_now_ms(consensus);
    consensus->rival_last[peer] = (struct log_position){request->last_index, request->last_term};
    if (!request->pre_vote || request->term != adapter_term(consensus) + 1 ||
        consensus_leader(consensus) != NO_PEER)
        return;
    if (!goes_first(consensus, peer)) {
        yield_to(consensus, peer);
        return;
    }
    /* It may have had a leader still when it was last asked. This gets there before the answer. */
    if (seeks_pre_votes(consensus) && now_ms >= consensus->rivals.behind_ms[peer] + HEARTBEAT_MS)
        ask_for_pre_vote(consensus, peer);
    else if (consensus_role(consensus) == ROLE_FOLLOWER)
        consensus->campaign_early_ms = now_ms;
    consensus->rivals.behind_ms[peer] = now_ms;
}

/* A rival that asks has no leader, and if it comes after this node, it is about to grant a
 * pre-vote. Once that is so of every voter that is there, waiting for the answers would waste half
 * a round trip. */
void rivals_count_requests_as_pre_votes(struct consensus *consensus)
{
    if (!seeks_pre_votes(consensus) || is_in_real_election(consensus) ||
        !journal_vote_is_durable(consensus->journal))
        return;
    uint64_t now_ms = adapter_now_ms(consensus);
    peer_set behind = 0;
    FOR_EACH_IN (consensus->identity->voters & ~peer_bit(SELF), peer) {
        if (now_ms < consensus->rivals.behind_ms[peer] + PRESENT_MS)
            behind |= peer_bit(peer);
        else if (now_ms < consensus->peer_heard_ms[peer] + PRESENT_MS)
            return;
    }
    FOR_EACH_IN (behind, peer)
        count_pre_vote(consensus, peer);
}
