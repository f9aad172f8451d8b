/* A run of calls, from any connections, whose cache misses are overlapped before the first runs. */
#pragma once

#include "node/commands/command.h"

enum {
    PREFETCH_BATCH_SIZE = ZSET_BATCH
};

/* All zeros is an empty one. To add a call, decode it into the place at `count`. */
struct prefetch_batch {
    size_t count;
    struct call calls[PREFETCH_BATCH_SIZE];
    struct buffer argument_lists[PREFETCH_BATCH_SIZE];
};

/* Looks up the calls' first keys and prefetches what they will touch. Then the caller runs them. */
void prefetch_batch_fetch(struct prefetch_batch *batch, struct keyspace *keyspace);

void prefetch_batch_clear(struct prefetch_batch *batch);
void prefetch_batch_release(struct prefetch_batch *batch);
