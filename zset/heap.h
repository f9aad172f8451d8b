/* Allocation that cannot fail, and that keeps its owner's total of the bytes that malloc takes. */
#pragma once

#include "zset/vector.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    HEAP_HEADER = sizeof(size_t),
    HEAP_STEP = 16,
};

/* What glibc takes for an allocation, or 0 for none. Going by the size alone, it needs no access to
 * the memory, and gives the same figures under a sanitizer. */
static inline size_t heap_cost(size_t size)
{
    size_t cost = (size + HEAP_HEADER + HEAP_STEP - 1) & -(size_t)HEAP_STEP;
    return cost > HEAP_STEP ? cost : size > 0 ? 2 * (size_t)HEAP_STEP : 0;
}

/* The same for whole cache lines. The next allocation's header is in a line of its own. */
static inline size_t heap_cost_of_lines(size_t size)
{
    return size + CACHE_LINE;
}

/* Rounds up to one of four sizes per doubling, which leaves room to grow. */
static inline size_t heap_round(size_t size)
{
    if (size <= 64)
        return 64;
    size_t step = (size_t)1 << (61 - __builtin_clzll(size - 1));
    return (size + step - 1) & ~(step - 1);
}

static inline void *heap_require(void *memory, size_t size)
{
    if (!memory) {
        (void)fprintf(stderr, "out of memory: cannot allocate %zu bytes for a sorted set\n", size);
        abort();
    }
    return memory;
}

static inline void *heap_allocate(size_t *total, size_t size)
{
    void *memory = heap_require(malloc(size), size);
    *total += heap_cost(size);
    return memory;
}

/* Starts on a cache line. `size` is a multiple of one. */
static inline void *heap_allocate_lines(size_t *total, size_t size)
{
    *total += heap_cost_of_lines(size);
    return heap_require(aligned_alloc(CACHE_LINE, size), size);
}

static inline void *heap_resize(size_t *total, void *memory, size_t old_size, size_t size)
{
    *total += heap_cost(size) - heap_cost(old_size);
    return heap_require(realloc(memory, size), size);
}

static inline void heap_free(size_t *total, void *memory, size_t size)
{
    *total -= heap_cost(size);
    free(memory);
}

static inline void heap_free_lines(size_t *total, void *memory, size_t size)
{
    *total -= heap_cost_of_lines(size);
    free(memory);
}
