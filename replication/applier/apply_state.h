/* The replicated state that is replication's own, rather than the state machine's. A snapshot's
 * header holds exactly this. */
#pragma once

#include "replication/applier/dedup_table.h"
#include "replication/entry.h"

struct apply_state {
    struct log_position applied;
    uint32_t cluster_version;
    int64_t time_ms;
    struct buffer membership;
    uint64_t membership_index;
    struct dedup_table dedup;
};

/* The header borrows from `progress`. */
Wire__SnapshotHeader apply_state_to_header(const struct apply_state *state);

void apply_state_load(struct apply_state *state, const Wire__SnapshotHeader *header);
void apply_state_set_membership(struct apply_state *state, struct slice membership, uint64_t index);
void apply_state_release(struct apply_state *state);
