/* What zset_prefetch leaves for the writes of its batch. Any of it may be out of date by then,
 * which costs only time.
 *
 * A write moves much of two blocks. Fetching them all beforehand would leave the processor waiting
 * for memory, and then memory idle while it works. So each write fetches for a later one instead.
 * The spans of a plan are only ever prefetched, never read. */
#pragma once

#include "zset/block.h"

enum {
    SPANS_AHEAD = 2, /* writes */
};

/* The block that an entry leaves, and the one that it enters. Each has two spans. */
enum span_side {
    SPAN_SOURCE = 0,
    SPAN_TARGET = 2,
};

/* The number of the leaf where a member is expected to go, plus one so that 0 is no guess. */
static inline uint32_t *plan_landing(struct zset_prefetch_plan *plan, uint64_t hash)
{
    return &plan->landings[(hash >> 8) % (sizeof plan->landings / sizeof(uint32_t))];
}

/* Returns the empty spans of the batch's next write. */
static inline struct zset_prefetch_span *plan_add_write(struct zset_prefetch_plan *plan)
{
    return memset(plan->spans[plan->count++], 0, sizeof plan->spans[0]);
}

/* For all that a change at or after `position` touches. */
static inline void spans_set(struct zset_prefetch_span *spans, const struct zset_block *block,
                             unsigned position)
{
    if (block->count == 0)
        return;
    const uint8_t *text = block_text_end(block, block->text_size);
    spans[0] =
        (struct zset_prefetch_span){block->data, block->count * (1 + (size_t)block->score_size)};
    spans[1] =
        (struct zset_prefetch_span){text, (size_t)(block_guess_text_end(block, position) - text)};
}

/* Each write starts with this. */
static inline void plan_prefetch_next(struct zset_prefetch_plan *plan)
{
    if (plan->next == plan->count)
        return;
    const struct zset_prefetch_span *spans = plan->spans[plan->next++];
#pragma GCC unroll 4
    for (unsigned i = 0; i < 4; i++)
        prefetch_bytes(spans[i].start, spans[i].size);
}
