/* The dedup table, which makes proposals apply exactly once: for every origin (the node that
 * proposes), the last of its proposals that was applied. This is replicated state, and goes into
 * snapshots. */
#pragma once

#include <stdbool.h>

#include "proto/log.pb-c.h"
#include "proto/snapshot.pb-c.h"

struct dedup_table {
    Wire__DedupEntry **items;
    size_t count;
};

/* Whether the proposal is its origin's next, and if so counts it as applied. Otherwise it is a
 * repeat, or was given up, or has overtaken one that was lost and will be sent again behind it. */
bool dedup_table_admit(struct dedup_table *dedup, const Wire__Proposal *proposal);

/* The last sequence of that incarnation which was applied or can no longer be. */
uint64_t dedup_table_settled(const struct dedup_table *dedup, uint64_t id, uint64_t incarnation);

void dedup_table_load(struct dedup_table *dedup, const Wire__SnapshotHeader *header);
void dedup_table_release(struct dedup_table *dedup);
