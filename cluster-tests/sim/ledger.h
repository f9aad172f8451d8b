/* What the first node to reach each log index saw there. Every node that gets there later, in any
 * of its lives, must see the same: so nothing committed ever changes, and digests agree. */
#pragma once

#include "cluster-tests/sim/run.h"

struct ledger *ledger_create(struct run *run);
void ledger_destroy(struct ledger *ledger);

/* The node has been told that this entry is committed. */
void ledger_see_entry(struct ledger *ledger, int node, const struct entry *entry);

/* The node has applied a proposal. Returns true if it is the first to do so. */
bool ledger_see_proposal(struct ledger *ledger, int node, const struct committed *committed,
                         uint64_t digest);

/* The node has ended a turn in this state, which it may have loaded from a snapshot. */
void ledger_see_state(struct ledger *ledger, int node, uint64_t index, uint64_t digest);

void ledger_see_leader(struct ledger *ledger, int node, uint64_t term);

/* The highest index that any node has known to be committed. */
uint64_t ledger_last_index(const struct ledger *ledger);
