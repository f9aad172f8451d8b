/* The state of an object, as an array of 64-bit cells that is never changed in place. It is a tree
 * of interned blocks, so a new version costs one path, and equal states have equal addresses. */
#pragma once

#include "cluster-tests/checker/table.h"

#define CELL_EMPTY UINT64_MAX         /* how every cell starts */
#define CELL_UNKNOWN (UINT64_MAX - 1) /* may hold anything */

union cell_block;

struct cells {
    struct table blocks;
    size_t count;
    size_t width;       /* of a block */
    unsigned top_shift; /* an index shifted by this much selects the root's child */
};

struct cells cells_make(size_t count, struct budget *budget);

/* The state in which every cell has `value`. */
const union cell_block *cells_fill(struct cells *cells, uint64_t value);

uint64_t cells_get(const struct cells *cells, const union cell_block *state, size_t index);
const union cell_block *cells_set(struct cells *cells, const union cell_block *state, size_t index,
                                  uint64_t value);

/* Writes all `count` cells to `out`. */
void cells_copy(const struct cells *cells, const union cell_block *state, uint64_t *out);
