#include "cluster-tests/checker/cells.h"

#include <string.h>

enum {
    LEVEL_BITS = 3,
    FAN_OUT = 1 << LEVEL_BITS,
};

/* A block is an array of these: values at the bottom level, and children above it. */
union cell_block {
    uint64_t value;
    const union cell_block *child;
};

struct cells cells_make(size_t count, struct budget *budget)
{
    struct cells cells = {
        .blocks.budget = budget, .count = count, .width = count < FAN_OUT ? count : FAN_OUT};
    while (count > (size_t)FAN_OUT << cells.top_shift)
        cells.top_shift += LEVEL_BITS;
    return cells;
}

static const union cell_block *intern(struct cells *cells, const union cell_block *block)
{
    return table_intern(&cells->blocks, block, cells->width * sizeof *block);
}

const union cell_block *cells_fill(struct cells *cells, uint64_t value)
{
    union cell_block entry = {.value = value};
    for (unsigned shift = 0; shift <= cells->top_shift; shift += LEVEL_BITS) {
        union cell_block block[FAN_OUT];
        for (size_t i = 0; i < FAN_OUT; i++)
            block[i] = entry;
        entry.child = intern(cells, block);
    }
    return entry.child;
}

uint64_t cells_get(const struct cells *cells, const union cell_block *state, size_t index)
{
    for (unsigned shift = cells->top_shift; shift > 0; shift -= LEVEL_BITS)
        state = state[(index >> shift) % FAN_OUT].child;
    return state[index % FAN_OUT].value;
}

static const union cell_block *set_below(struct cells *cells, const union cell_block *old,
                                         unsigned shift, size_t index, uint64_t value)
{
    union cell_block block[FAN_OUT];
    memcpy(block, old, cells->width * sizeof *block);
    size_t at = (index >> shift) % FAN_OUT;
    if (shift == 0)
        block[at].value = value;
    else
        block[at].child = set_below(cells, old[at].child, shift - LEVEL_BITS, index, value);
    return intern(cells, block);
}

const union cell_block *cells_set(struct cells *cells, const union cell_block *state, size_t index,
                                  uint64_t value)
{
    return set_below(cells, state, cells->top_shift, index, value);
}

static void copy_below(const union cell_block *block, unsigned shift, size_t count, uint64_t *out)
{
    if (shift == 0) {
        memcpy(out, block, count * sizeof *out);
        return;
    }
    size_t span = (size_t)1 << shift;
    for (size_t at = 0; at < count; at += span)
        copy_below(block[at >> shift].child, shift - LEVEL_BITS,
                   count - at < span ? count - at : span, out + at);
}

void cells_copy(const struct cells *cells, const union cell_block *state, uint64_t *out)
{
    copy_below(state, cells->top_shift, cells->count, out);
}
