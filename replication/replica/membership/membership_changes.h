/* The leader's decisions on who is in the cluster, and on whether another should lead it.
 *
 * Raft's rules for changing one member at a time hold here: a change waits for the one before it to
 * commit, and for an entry of the leader's own term; a node gets its vote only once it knows that
 * it is a member; and a leader transfers the leadership before it is demoted or removed. */
#pragma once

#include "replication/replica/health/leader_transfer.h"
#include "replication/replica/health/peer_status.h"
#include "replication/replica/membership/replacement.h"
#include "replication/replica/membership/version_gate.h"

struct membership_changes {
    struct core *core;
    const struct peer_statuses *peers;
    struct leader_transfer *transfer;
    struct version_gate *version_gate;
    const struct replacement *replacement;
};

/* `base_index` is that of the membership that the asker had in mind, so that a request which was
 * held up cannot undo a later one. `support` is that of a node that is to be added. Unless the
 * change is under way, `reason` says why not. */
Wire__ChangeAnswer__Decision membership_changes_consider(const struct membership_changes *changes,
                                                         const struct change *change,
                                                         struct version_support support,
                                                         uint64_t base_index, struct error *reason);

/* At each heartbeat: promotes those who have joined, and leaves a full disk or the wrong zone. */
void membership_changes_review(const struct membership_changes *changes);

/* Who should take over when this node stops. */
peer_set membership_changes_transferees(const struct membership_changes *changes);
