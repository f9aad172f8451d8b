/* The leader's decisions on who is in the cluster, and on whether another should lead it.
 *
 * Raft's rules for changing one member at a time hold here: a change waits for the one before it to
 * commit, and for an entry of the leader's own term; a node gets its vote only once it knows that
 * it is a member; and a leader hands over before it is demoted or removed. */
#pragma once

#include "replication/replica/handover.h"
#include "replication/replica/pulses.h"

struct governance {
    struct core *core;
    const struct pulses *pulses;
    struct handover *handover;
};

/* `base_index` is that of the membership that the asker had in mind, so that a request which was
 * held up cannot undo a later one. Unless the change is under way, `reason` says why not. */
Wire__ChangeAnswer__Verdict governance_consider(const struct governance *governance,
                                                const struct change *change, uint64_t base_index,
                                                struct error *reason);

/* At each heartbeat: promotes those who have joined, and leaves a full disk or the wrong zone. */
void governance_review(const struct governance *governance);

/* Who should take over when this node stops. */
peer_set governance_heirs(const struct governance *governance);
