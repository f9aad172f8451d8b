/* Exactly once: for every node, the last of its proposals that was applied. This is replicated
 * state, and goes into snapshots. */
#pragma once

#include <stdbool.h>

#include "proto/log.pb-c.h"
#include "proto/snapshot.pb-c.h"

struct origins {
    Wire__Origin **items;
    size_t count;
};

/* Whether the proposal is its origin's next, and if so counts it as applied. Otherwise it is a
 * repeat, or was given up, or has overtaken one that was lost and will be sent again behind it. */
bool origins_admit(struct origins *origins, const Wire__Proposal *proposal);

/* The last sequence of that incarnation which was applied or can no longer be. */
uint64_t origins_settled(const struct origins *origins, uint64_t id, uint64_t incarnation);

void origins_load(struct origins *origins, const Wire__SnapshotHeader *header);
void origins_release(struct origins *origins);
