#include "replication/replica/replicate/group_commit.h"

static peer_set voters_holding(const struct core *core, uint64_t index)
{
    peer_set holders = 0;
    FOR_EACH_IN (core_voters(core), peer)
        holders =
            peer_set_with(holders, peer, consensus_match_index(core->consensus, peer) >= index);
    return holders;
}

void group_commit_turn(struct group_commit *group_commit, struct core *core)
{
    const struct log *log = &core->journal.log;
    if (!consensus_has_committed_in_term(core->consensus)) {
        *group_commit =
            (struct group_commit){.released_index = log->last.index, .quick = ALL_PEERS};
        return;
    }
    if (group_commit->commit_index != log->commit_index) {
        group_commit->commit_index = log->commit_index;
        group_commit->quick = voters_holding(core, log->commit_index);
    }
    if (group_commit->released_index < log->last.index &&
        (log->commit_index >= group_commit->released_index ||
         alarm_due(&core->alarm, group_commit->round_end_ms))) {
        group_commit->released_index = log->last.index;
        group_commit->round_end_ms = core->alarm.now_ms + ROUND_MAX_MS;
    }
}

bool group_commit_holds_journal(const struct group_commit *group_commit, const struct core *core)
{
    const struct log *log = &core->journal.log;
    return log->writing_index >= group_commit->released_index &&
           log->last.index > group_commit->released_index;
}
