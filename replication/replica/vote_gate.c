#include "replication/replica/vote_gate.h"

#include <sys/param.h>

static void forget(struct vote_gate *gate, int peer)
{
    gate->requests[peer].term = gate->results[peer].term = 0;
}

void vote_gate_turn(struct vote_gate *gate, struct core *core)
{
    if (!journal_vote_is_durable(&core->journal))
        return;
    FOR_EACH_IN (gate->waiting, peer) {
        bool is_same_node = core_member(core, peer)->id == gate->peer_ids[peer];
        if (is_same_node && gate->requests[peer].term == core_term(core))
            core_send(core, peer, &gate->requests[peer].base);
        if (is_same_node && gate->results[peer].term == core_term(core))
            core_send(core, peer, &gate->results[peer].base);
        forget(gate, peer);
    }
    gate->waiting = 0;
}

/* Pre-votes are dropped. A node that is still saving one election is of no use in the next, and a
 * candidate takes a pre-vote to mean that no vote is still to come. */
static void hold_vote(struct vote_gate *gate, const struct core *core, int peer,
                      const ProtobufCMessage *body)
{
    if (gate->peer_ids[peer] != core_member(core, peer)->id)
        forget(gate, peer);
    gate->peer_ids[peer] = core_member(core, peer)->id;
    gate->waiting |= peer_bit(peer);
    if (body->descriptor == &wire__vote_request__descriptor &&
        !((const Wire__VoteRequest *)body)->pre_vote)
        gate->requests[peer] = *(const Wire__VoteRequest *)body;
    if (body->descriptor == &wire__vote_result__descriptor &&
        !((const Wire__VoteResult *)body)->pre_vote)
        gate->results[peer] = *(const Wire__VoteResult *)body;
}

/* If a crash made the node forget the term, an older leader could still replace whatever is not
 * committed. And a candidate deposes no leader for a campaign that it may never be able to begin.
 */
static void acknowledge_only_committed(struct core *core, int peer, Wire__AppendResult result)
{
    if (result.rejected == 0)
        result.last_index = MIN(result.last_index, core->journal.log.commit_index);
    if (core->journal.state.voted_for != core_member(core, SELF)->id)
        core_send(core, peer, &result.base);
}

void vote_gate_send(struct vote_gate *gate, struct core *core, int peer,
                    const ProtobufCMessage *body)
{
    vote_gate_turn(gate, core);
    if (journal_vote_is_durable(&core->journal))
        core_send(core, peer, body);
    else if (body->descriptor == &wire__append_result__descriptor)
        acknowledge_only_committed(core, peer, *(const Wire__AppendResult *)body);
    else
        hold_vote(gate, core, peer, body);
}
