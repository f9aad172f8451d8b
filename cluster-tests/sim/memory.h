/* A memory limit for a run. While it holds, the traffic is the hoard alone, since no other model
 * expects a refusal. */
#pragma once

#include "cluster-tests/sim/run.h"

/* For nodes that have been started, and before any traffic. The limit is so far above their use. */
void memory_impose_limit(struct run *run, uint64_t room_bytes);

/* Ends the traffic and the faults, and waits until no node knows of a limit. */
void memory_lift_limit(struct run *run);

/* A node that has just applied an entry must use at most the limit and an eighth. */
void memory_check_use(const struct run *run, int node);
