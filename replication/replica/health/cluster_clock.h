/* The cluster's clock, with which the leader stamps entries.
 *
 * It follows the median of the voters' wall clocks, so one wrong clock cannot expire every key.
 * When that median steps, or too few voters are heard to tell it, the clock runs on by the
 * monotonic one (holdover). The leader accepts a step once it has lasted for a minute.
 *
 * Every node keeps this clock and tells it to its peers, so holdover outlasts a leader. A node that
 * starts takes it from the first peer that has it, and a follower that disagrees takes the
 * leader's. Only if nobody has it, as after a restart of all, are the wall clocks trusted at once.
 */
#pragma once

#include "replication/log_time.h"
#include "replication/replica/core/core.h"

enum {
    /* A minute, and time to hear that a step was undone at the end of it. */
    CLOCK_HOLDOVER_MS = 62000
};

/* All zeros is a new one. Offsets are from this node's monotonic clock. */
struct cluster_clock {
    struct cluster_time time;
    bool is_set; /* until then, `time` is the plain median, and peers are not told it */

    struct wall_reading {
        bool is_known;
        int64_t offset_ms;
        uint64_t heard_ms;
    } walls[PEERS_MAX];
    uint64_t stale_ms;        /* when they are to be looked at again */
    bool has_majority_behind; /* or level with it, when they last were */

    /* What the wall clocks have been saying, if the clock has yet to accept it. */
    bool is_waiting;
    int64_t awaited_offset_ms;
    uint64_t accept_ms;
};

void cluster_clock_turn(struct cluster_clock *clock, struct core *core);
struct time_stamp cluster_clock_stamp(struct cluster_clock *clock, struct core *core);

/* Fills in the clocks of a status whose `sent_ms` is set. */
void cluster_clock_to_wire(const struct cluster_clock *clock, const struct core *core,
                           Wire__PeerStatus *status);

/* `delay_ms` is how much longer than usual the status may have been on its way. */
void cluster_clock_from_wire(struct cluster_clock *clock, const struct core *core, int peer,
                             const Wire__PeerStatus *status, uint64_t delay_ms);
