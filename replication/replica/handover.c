#include "replication/replica/handover.h"

enum {
    HANDOVER_TIMEOUT_MS = 3 * ELECTION_TIMEOUT_MS,
    RETRY_MS = 5000,
};

static peer_set possible_among(const struct core *core, peer_set successors)
{
    return successors & core_voters(core) & core_linked_peers(core);
}

static void begin(struct handover *handover, struct core *core, peer_set successors)
{
    if (!core_is_leader(core))
        return;
    handover->successors = possible_among(core, successors);
    handover->deadline_ms = core->alarm.now_ms + HANDOVER_TIMEOUT_MS;
}

void handover_offer(struct handover *handover, struct core *core, peer_set successors)
{
    if (!handover_holds_writes(handover) && alarm_due(&core->alarm, handover->retry_ms))
        begin(handover, core, successors);
}

void handover_leave(struct handover *handover, struct core *core)
{
    handover->leaving = true;
    consensus_never_stand(core->consensus);
    begin(handover, core, ALL_PEERS);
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
    if (leader != NO_PEER && leader != core->identity.self) {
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
