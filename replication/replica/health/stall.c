#include "replication/replica/health/stall.h"

#include <inttypes.h>

enum {
    FIRST_WARNING_MS = 3000,
    WARNING_INTERVAL_MS = 60000,
};

static bool is_majority_of_committed(const struct identity *identity, peer_set peers)
{
    int count = 0;
    FOR_EACH_IN (peers, peer) {
        const struct member *member =
            membership_find_id(&identity->committed, identity->peers[peer].id);
        count += member != NULL && member->role == MEMBER_VOTER;
    }
    return 2 * count > membership_voter_count(&identity->committed);
}

static bool explain(const struct core *core, peer_set present, struct error *cause)
{
    uint64_t torn_index = core->journal.state.torn_tail.index;
    bool has_majority = core_has_majority(core, present);
    if (has_majority && torn_index != 0)
        error_set(cause, 0,
                  "this node dropped a torn tail, up to log index %" PRIu64
                  ", that it may have acknowledged",
                  torn_index);
    else if (!has_majority && is_majority_of_committed(&core->identity, present))
        error_set(cause, 0,
                  "the change of members at log index %" PRIu64
                  " may be committed, and too few of its voters are up",
                  core->identity.latest_at.index);
    else
        return false;
    return true;
}

void stall_review(struct stall *stall, struct core *core)
{
    peer_set present = core_linked_peers(core) | peer_bit(SELF);
    int missing = peer_set_first(core_voters(core) & ~present);
    struct error cause;
    if (consensus_leader(core->consensus) != NO_PEER || missing == NO_PEER ||
        !explain(core, present, &cause))
        stall->warn_ms = 0;
    else if (stall->warn_ms == 0)
        stall->warn_ms = core->alarm.now_ms + FIRST_WARNING_MS;
    else if (alarm_repeat(&core->alarm, &stall->warn_ms, WARNING_INTERVAL_MS))
        host_log(
            core->host, LOG_WARNING,
            "no leader can be elected safely without %s: %s. Start %s; if it is lost for good, "
            "use rankd restore on the survivor with the latest log",
            core_member(core, missing)->name, cause.text, core_member(core, missing)->name);
}
