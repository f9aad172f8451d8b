/* The replicated state that is replication's own, rather than the state machine's. A snapshot's
 * header holds exactly this. */
#pragma once

#include "replication/applier/origins.h"
#include "replication/entry.h"

struct progress {
    struct log_position applied;
    int64_t time_ms;
    struct buffer membership;
    uint64_t membership_index;
    struct origins origins;
};

/* The header borrows from `progress`. */
Wire__SnapshotHeader progress_to_header(const struct progress *progress);

void progress_load(struct progress *progress, const Wire__SnapshotHeader *header);
void progress_set_membership(struct progress *progress, struct slice membership, uint64_t index);
void progress_release(struct progress *progress);
