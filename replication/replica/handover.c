#include "replication/replica/handover.h"

enum {
    HANDOVER_TIMEOUTS = 3, /* election timeouts */
    RETRY_MS = 5000,
};

static peer_set possible_among(const struct core *core, peer_set successors)
{
    return successors & core_voters(core) & core_linked_peers(core);
}

void handover_begin(struct handover *handover, struct core *core, peer_set successors)
{
    if (!core_is_leader(core))
        return;
    handover->successors = possible_among(core, successors);
    handover->deadline_ms = core->host->monotonic_ms(core->host) +
                            HANDOVER_TIMEOUTS * consensus_election_timeout_ms(core->consensus);
}

void handover_offer(struct handover *handover, struct core *core, peer_set successors)
{
    if (!handover_holds_writes(handover) && alarm_due(&core->alarm, handover->retry_ms))
        handover_begin(handover, core, successors);
}

void handover_leave(struct handover *handover, struct core *core, peer_set successors)
{
    handover->leaving = true;
    consensus_never_stand(core->consensus);
    handover_begin(handover, core, successors);
}

static void transfer_to_level_peer(const struct handover *handover, struct core *core)
{
    FOR_EACH_IN (handover->successors, peer) {
        if (consensus_can_submit(core->consensus) &&
            consensus_match_index(core->consensus, peer) == core->journal.log.last.index)
            consensus_transfer(core->consensus, peer);
    }
}

static void advance(struct handover *handover, struct core *core)
{
    int leader = consensus_leader(core->consensus);
    handover->successors = possible_among(core, handover->successors);
    if (leader != NO_PEER && leader != SELF) {
        handover->successors = 0;
    } else if (alarm_due(&core->alarm, handover->deadline_ms)) {
        handover->successors = 0;
        handover->retry_ms = core->alarm.now_ms + RETRY_MS;
    }
    transfer_to_level_peer(handover, core);
}

void handover_turn(struct handover *handover, struct core *core)
{
    if (handover->successors != 0)
        advance(handover, core);
    if (handover->leaving && handover->successors == 0 && !handover->has_left) {
        handover->has_left = true;
        mail_post(&core->outbox, MAIL_HANDED_OVER);
    }
}
