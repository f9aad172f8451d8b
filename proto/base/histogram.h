/* Counts of values, in buckets that double. One thread adds, and any may read. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    HISTOGRAM_BUCKETS = 25, /* bucket i holds up to unit << i, and the last all the rest */
    NS_PER_US = 1000,
};

struct histogram {
    _Atomic uint64_t counts[HISTOGRAM_BUCKETS];
    _Atomic uint64_t sum;
};

static inline void histogram_bump(_Atomic uint64_t *total, uint64_t amount)
{
    atomic_store_explicit(total, atomic_load_explicit(total, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

static inline void histogram_add(struct histogram *histogram, uint64_t value, uint64_t unit)
{
    int bucket = value <= unit ? 0 : 64 - __builtin_clzll((value - 1) / unit);
    histogram_bump(&histogram->counts[bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1],
                   1);
    histogram_bump(&histogram->sum, value);
}

static inline void histogram_add_time(struct histogram *histogram, uint64_t time_ns)
{
    histogram_add(histogram, time_ns, NS_PER_US);
}
