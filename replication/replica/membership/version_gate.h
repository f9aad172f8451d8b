/* The leader's part in the cluster version (cluster_version.h): it raises the version once every
 * member supports a higher one, and adds no node that falls short of it.
 *
 * Only what a member has announced on its current link counts, since one that is down may come back
 * with an older binary. One that does so between the leader's check and the commit cannot go wrong,
 * because no binary passes a raising entry that it does not know. It is kept out until it has been
 * upgraded again. */
#pragma once

#include "replication/replica/replicate/apply_queue.h"

struct version_gate {
    const struct apply_queue *apply_queue; /* which has seen the committed raising entries */

    /* The last raising entry that this node appended, which may not be committed yet. */
    uint64_t submitted_term;
    uint32_t submitted_version;

    uint64_t next_complaint_ms;
};

/* Appends a raising entry if one is due. Call it only while the log takes proposals. */
void version_gate_turn(struct version_gate *gate, struct core *core);

/* Whether a node may be added. Unless the decision is UNDER_WAY, `reason` says why not. */
Wire__ChangeAnswer__Decision version_gate_admit(struct version_gate *gate, struct core *core,
                                                const char *name, struct version_support support,
                                                struct error *reason);
