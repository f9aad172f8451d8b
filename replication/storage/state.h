/* What a node must remember besides its log: Raft's term and vote, and who it is. */
#pragma once

#include "replication/entry.h"
#include "replication/membership.h"

struct store_state {
    uint64_t node_id;             /* 0 in a new directory */
    uint64_t cluster_id;          /* 0 until the cluster has formed */
    char name[NODE_NAME_MAX + 1]; /* empty until the first start, even if it was restored */
    uint64_t incarnation;
    uint64_t term;
    uint64_t voted_for;

    /* The end of a last write that was found damaged and dropped, which this node may have
     * acknowledged; index 0 if there is none. Opening the store raises it, and the term by one,
     * durably, before it drops anything. The caller lowers it. */
    struct log_position torn_tail;

    uint64_t joined_index;   /* of a committed membership that has this node */
    uint64_t removed_index;  /* of a later one that does not, or 0 */
    uint64_t diverged_index; /* where the data was found to differ from the others', or 0 */

    /* The highest that the cluster is known to have reached. It is saved as the format of the state
     * files, so that an older binary refuses the directory before it touches anything. */
    uint32_t cluster_version;
};
