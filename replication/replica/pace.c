#include "replication/replica/pace.h"

static peer_set those_who_have(const struct core *core, uint64_t index)
{
    peer_set level = 0;
    FOR_EACH_IN (core_voters(core), peer)
        level = peer_set_with(level, peer, consensus_match_index(core->consensus, peer) >= index);
    return level;
}

void pace_turn(struct pace *pace, struct core *core)
{
    const struct log *log = &core->journal.log;
    if (!consensus_has_committed_in_term(core->consensus)) {
        *pace = (struct pace){.released_index = log->last.index, .quick = ALL_PEERS};
        return;
    }
    if (pace->commit_index != log->commit_index) {
        pace->commit_index = log->commit_index;
        pace->quick = those_who_have(core, log->commit_index);
    }
    if (pace->released_index < log->last.index && (log->commit_index >= pace->released_index ||
                                                   alarm_due(&core->alarm, pace->round_end_ms))) {
        pace->released_index = log->last.index;
        pace->round_end_ms = core->alarm.now_ms + ROUND_MAX_MS;
    }
}

bool pace_holds_journal(const struct pace *pace, const struct core *core)
{
    const struct log *log = &core->journal.log;
    return log->writing_index >= pace->released_index && log->last.index > pace->released_index;
}
