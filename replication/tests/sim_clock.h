/* Simulated time, and the one queue of everything that is due to happen in it. Time jumps from one
 * timer to the next, so waiting costs nothing. Timers that are due together fire in the order set.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/base/random.h"
#include "replication/io/alarm.h"

enum {
    US_PER_MS = 1000
};

/* The caller fills in the first two fields, and zeroes the last. */
struct sim_timer {
    void (*fire)(struct sim_timer *timer);
    const uint64_t *paused_until_us; /* if not NULL, the timer is held back until then */
    size_t place;                    /* in the queue; 0 unless it is set */
};

/* All zeros but for a seed is a new one. */
struct sim_clock {
    struct random random; /* decides everything in the simulation */
    uint64_t now_us;

    struct sim_event *heap; /* from heap[1] on */
    size_t count;
    size_t capacity;
    uint64_t next_serial;
};

/* A delay that is drawn anew each time. */
struct sim_delay {
    uint64_t min_us;
    uint64_t max_us;
};

static inline uint64_t sim_clock_after(struct sim_clock *clock, struct sim_delay delay)
{
    return clock->now_us + delay.min_us +
           random_below(&clock->random, delay.max_us - delay.min_us + 1);
}

static inline bool sim_clock_chance(struct sim_clock *clock, uint64_t percent)
{
    return random_below(&clock->random, 100) < percent;
}

/* Replaces any earlier setting. A time in the past means now, and NEVER cancels. */
void sim_clock_set(struct sim_clock *clock, struct sim_timer *timer, uint64_t time_us);

/* The same, unless the timer is already set to fire by then. */
void sim_clock_hasten(struct sim_clock *clock, struct sim_timer *timer, uint64_t time_us);

/* Fires the next timer. If none is due by `limit_us`, moves the time there and returns false. */
bool sim_clock_step(struct sim_clock *clock, uint64_t limit_us);

void sim_clock_release(struct sim_clock *clock);
