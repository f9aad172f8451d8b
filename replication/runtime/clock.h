#pragma once

#include <stdint.h>
#include <time.h>

/* Unlike libuv's monotonic clock, this one goes on while the machine is suspended, so that nothing
 * looks recent after a sleep. */
#define MONOTONIC_CLOCK CLOCK_BOOTTIME

static inline int64_t clock_read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline uint64_t clock_monotonic_ms(void)
{
    return (uint64_t)clock_read_us(MONOTONIC_CLOCK) / 1000;
}
