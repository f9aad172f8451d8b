/* Allocation that cannot fail, and that keeps its owner's total of bytes. */
#pragma once

#include "zset/vector.h"

#include <stdio.h>
#include <stdlib.h>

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
    *total += size;
    return heap_require(malloc(size), size);
}

/* Starts on a cache line. `size` is a multiple of one. */
static inline void *heap_allocate_lines(size_t *total, size_t size)
{
    *total += size;
    return heap_require(aligned_alloc(CACHE_LINE, size), size);
}

static inline void *heap_resize(size_t *total, void *memory, size_t old_size, size_t size)
{
    *total += size - old_size;
    return heap_require(realloc(memory, size), size);
}

static inline void heap_free(size_t *total, void *memory, size_t size)
{
    *total -= size;
    free(memory);
}
