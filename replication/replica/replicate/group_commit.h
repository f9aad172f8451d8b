/* Group commit: the leader replicates in rounds. A message or an fsync costs as much as thousands
 * of commands in it, so entries that arrive during a round wait for it to end, and share the next.
 * An entry that finds no round under way does not wait.
 *
 * Only the followers that were quick enough to count for the last commit are in every round. The
 * others get the entries a moment later, in larger pieces, and take over if they answer first. */
#pragma once

#include "replication/replica/core/core.h"

enum {
    /* On a long link or a slow disk, rounds overlap. */
    ROUND_MAX_MS = 2,
    STRAGGLER_WAIT_MS = 4,
};

struct group_commit {
    uint64_t released_index; /* entries after it wait */
    uint64_t round_end_ms;
    uint64_t commit_index;
    peer_set quick;
};

void group_commit_turn(struct group_commit *group_commit, struct core *core);

/* Whether all that the journal has yet to write is to wait. */
bool group_commit_holds_journal(const struct group_commit *group_commit, const struct core *core);
