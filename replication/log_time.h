/* Log time: the time that the state machine goes by, which is the same on every node.
 *
 * The leader stamps each entry with the cluster's clock (replica/health/cluster_clock.h), and log
 * time is the highest stamp so far. If it has got ahead of that clock by a little, it stands still
 * until the clock catches up. If by more, it is rewound to a stamp that the voters have confirmed.
 */
#pragma once

#include <stdlib.h>

#include "replication/io/host.h"

enum {
    /* Clocks that are closer than this agree, and a smaller jump of one is not a step. */
    CLOCK_TOLERANCE_MS = 500,

    /* More than two leaders' clocks differ by. It is part of what a log entry means. */
    REWIND_MIN_MS = 2000,
    REWIND_CLUSTER_VERSION = 2,
};

/* The cluster's clock, as one node knows it. */
struct cluster_time {
    int64_t offset_ms; /* from this node's monotonic clock */

    /* The wall clocks of a majority of the voters are no later, and the cluster version has
     * rewinds. */
    bool is_confirmed;
};

struct time_stamp {
    int64_t time_ms;
    bool is_confirmed;
};

static inline struct time_stamp cluster_time_at(struct cluster_time time, uint64_t monotonic_ms)
{
    return (struct time_stamp){(int64_t)monotonic_ms + time.offset_ms, time.is_confirmed};
}

static inline bool time_stamp_rewinds(struct time_stamp stamp, int64_t log_time_ms)
{
    return stamp.is_confirmed && stamp.time_ms >= 0 && stamp.time_ms < log_time_ms - REWIND_MIN_MS;
}

/* The time for what takes no log entry. It is this node's wall clock, which is finer and has no
 * network delay in it, unless that disagrees with the cluster's. */
static inline int64_t cluster_time_now_us(struct cluster_time time, struct host *host,
                                          uint64_t now_ms)
{
    int64_t wall_us = host->wall_us(host);
    int64_t time_ms = cluster_time_at(time, now_ms).time_ms;
    return llabs(wall_us / 1000 - time_ms) <= CLOCK_TOLERANCE_MS ? wall_us
                                                                 : time_ms * 1000 + wall_us % 1000;
}
