/* What the first node to reach each log index saw there. Every node that gets there later, in any
 * of its lives, must see the same: so nothing committed ever changes, and digests agree. */
#pragma once

#include "cluster-tests/sim/run.h"

struct agreement *agreement_create(struct run *run);
void agreement_destroy(struct agreement *agreement);

/* The node has been told that this entry is committed. */
void agreement_see_entry(struct agreement *agreement, int node, const struct entry *entry);

/* The node has applied a proposal. Returns true if it is the first to do so. */
bool agreement_see_proposal(struct agreement *agreement, int node,
                            const struct committed *committed, uint64_t digest);

/* The node has ended a turn in this state, which it may have loaded from a snapshot. */
void agreement_see_state(struct agreement *agreement, int node, uint64_t index, uint64_t digest);

void agreement_see_leader(struct agreement *agreement, int node, uint64_t term);

/* The highest index that any node has known to be committed. */
uint64_t agreement_last_index(const struct agreement *agreement);
