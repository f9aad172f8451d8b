/* Finds out whether this node's disk, state machine or whole process is stuck, or far slower than a
 * majority's.
 *
 * Each node times all three, and tells the others in its PeerStatus. Going by a majority rather
 * than by a fixed limit, nobody is blamed when all disks are slow or all nodes run one long script.
 * A stalled node says so, hands the leadership over, campaigns last, and fronts no zone. */
#pragma once

#include "replication/replica/health/leader_transfer.h"
#include "replication/replica/health/peer_status.h"

/* How long the same part takes on a peer. */
struct peak {
    uint64_t told_ms;
    uint64_t end_ms; /* until when its longest work still counts */
};

/* Times one part's work. */
struct stopwatch {
    bool is_running;
    uint64_t current_ms; /* how long the work under way has taken so far */
    uint64_t last_ms;    /* how long that before it took */
    uint64_t idle_ms;    /* since when there has been none */

    struct peak peaks[PEERS_MAX];

    uint64_t slow_ms; /* how long it has worked far more slowly than a majority */
    uint64_t well_ms; /* how long it has not */
    bool is_stalled;
};

struct slowness {
    struct stopwatch of[PART_COUNT];
    uint64_t sampled_ms;

    uint64_t applied_index;
    uint64_t awaited_index; /* the apply queue's end at `awaited_ms` */
    uint64_t awaited_ms;
};

/* Sets this node's own row in `peers`. `queued_index` is the last entry given to the applier. */
void slowness_turn(struct slowness *slowness, struct core *core, struct peer_statuses *peers,
                   uint64_t queued_index);

/* On a leader that is stalled, gives the leadership up if the others can do without it. */
void slowness_hand_over(struct core *core, const struct peer_statuses *peers,
                        struct leader_transfer *transfer);
