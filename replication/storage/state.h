/* What a node must remember besides its log: Raft's term and vote, and who it is. */
#pragma once

#include "replication/entry.h"
#include "replication/membership.h"
#include "replication/sighting.h"

/* Why a directory must not be run again. The values are stored. */
enum divergence {
    DIVERGED_DATA = 0,       /* from that of a majority */
    DIVERGED_DATA_AGAIN = 1, /* within a day of a repair for the same reason */
    DIVERGED_OLD_COPY = 2,
    DIVERGED_OVERRULED = 3, /* a leader lacks entries that were committed */
};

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
    uint64_t divergence;     /* an enum divergence, with that index */
    uint64_t may_found;      /* from `rankd init` until it is in a cluster */

    /* These are kept from cluster version 2 on. They may be out of date, since they are saved only
     * along with something else. */
    uint64_t has_had_peers;
    struct log_position committed;
    struct voter_sighting sightings[SIGHTINGS_MAX];

    /* The highest that the cluster is known to have reached. It is saved as the format of the state
     * files, so that an older binary refuses the directory before it touches anything. */
    uint32_t cluster_version;
};

static inline bool store_state_has_wrong_data(const struct store_state *state)
{
    return state->diverged_index != 0 && state->divergence <= DIVERGED_DATA_AGAIN;
}
