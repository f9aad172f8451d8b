#include "replication/replica/handover.h"

enum {
    HANDOVER_TIMEOUT_MS = 3 * ELECTION_TIMEOUT_MS
};

void handover_begin(struct handover *handover, struct core *core)
{
    handover->begun = true;
    handover->was_leader = core_is_leader(core);
    handover->deadline_ms = core->alarm.now_ms + HANDOVER_TIMEOUT_MS;
    consensus_never_stand(core->consensus);
}

static bool is_possible_successor(const struct core *core, int peer)
{
    return core_member(core, peer)->voter && links_is_up(core->links, peer, LANE_RAFT);
}

static bool has_possible_successor(const struct core *core)
{
    FOR_EACH_PEER (core, peer) {
        if (is_possible_successor(core, peer))
            return true;
    }
    return false;
}

static void transfer_to_level_peer(struct core *core)
{
    FOR_EACH_PEER (core, peer) {
        if (consensus_can_submit(core->consensus) && is_possible_successor(core, peer) &&
            consensus_match_index(core->consensus, peer) == core->journal.log.last.index)
            consensus_transfer(core->consensus, peer);
    }
}

void handover_turn(struct handover *handover, struct core *core)
{
    if (!handover->begun || handover->ended)
        return;
    int leader = consensus_leader(core->consensus);
    bool has_successor = leader != NO_PEER && leader != core->identity.self;
    handover->ended = has_successor || !(handover->was_leader || core_is_leader(core)) ||
                      !has_possible_successor(core) ||
                      alarm_due(&core->alarm, handover->deadline_ms);
    if (handover->ended)
        mail_post(&core->outbox, MAIL_HANDED_OVER);
    else
        transfer_to_level_peer(core);
}
