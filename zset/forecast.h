/* What zset_prefetch leaves for the writes of its batch. Any of it may be out of date by then,
 * which costs only time.
 *
 * A write moves much of two blocks. Fetching them all beforehand would leave the processor waiting
 * for memory, and then memory idle while it works. So each write fetches for a later one instead.
 * The addresses of such an errand are only ever prefetched. */
#pragma once

#include "zset/block.h"

enum {
    ERRANDS_AHEAD = 2, /* writes */
};

/* The block that an entry leaves, and the one that it enters. Each has two errands. */
enum errand_side {
    ERRAND_SOURCE = 0,
    ERRAND_TARGET = 2,
};

/* The number of the leaf where a member is expected to go, plus one so that 0 is no guess. */
static inline uint32_t *forecast_landing(struct zset_forecast *forecast, uint64_t hash)
{
    return &forecast->landings[(hash >> 8) % (sizeof forecast->landings / sizeof(uint32_t))];
}

/* Returns the empty errands of the batch's next write. */
static inline struct zset_errand *forecast_add_write(struct zset_forecast *forecast)
{
    return memset(forecast->errands[forecast->count++], 0, sizeof forecast->errands[0]);
}

/* For all that a change at or after `position` touches. */
static inline void errands_set(struct zset_errand *errands, const struct zset_block *block,
                               unsigned position)
{
    if (block->count == 0)
        return;
    const uint8_t *text = block_text_end(block, block->text_size);
    errands[0] = (struct zset_errand){block->data, block->count * (1 + (size_t)block->score_size)};
    errands[1] = (struct zset_errand){text, (size_t)(block_guess_text_end(block, position) - text)};
}

/* Each write starts with this. */
static inline void forecast_run_errands(struct zset_forecast *forecast)
{
    if (forecast->next == forecast->count)
        return;
    const struct zset_errand *errands = forecast->errands[forecast->next++];
#pragma GCC unroll 4
    for (unsigned i = 0; i < 4; i++)
        prefetch_bytes(errands[i].start, errands[i].size);
}
