/* Collects the earliest time at which anything wants another turn. A turn is one pass of the
 * applier or the Raft node over all that has become possible, like a Ready in etcd. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NEVER UINT64_MAX

struct alarm {
    uint64_t now_ms;
    uint64_t next_ms;
};

static inline void alarm_set(struct alarm *alarm, uint64_t time_ms)
{
    if (time_ms < alarm->next_ms)
        alarm->next_ms = time_ms;
}

/* Whether the time has come. If not, there will be a turn when it has. */
static inline bool alarm_due(struct alarm *alarm, uint64_t time_ms)
{
    if (time_ms <= alarm->now_ms)
        return true;
    alarm_set(alarm, time_ms);
    return false;
}

/* Whether `*time_ms` has come. If so, it is set to come again after `interval_ms`. */
static inline bool alarm_repeat(struct alarm *alarm, uint64_t *time_ms, uint64_t interval_ms)
{
    if (!alarm_due(alarm, *time_ms))
        return false;
    *time_ms = alarm->now_ms + interval_ms;
    alarm_set(alarm, *time_ms);
    return true;
}
