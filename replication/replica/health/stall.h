/* Tells the operator why there is no leader although a majority is up, in the two cases in which
 * electing one could lose an acknowledged write. docs/consistency.md explains them. */
#pragma once

#include "replication/replica/core/core.h"

struct stall {
    uint64_t warn_ms; /* 0 unless it has lasted since the last heartbeat */
};

/* At each heartbeat. */
void stall_review(struct stall *stall, struct core *core);
