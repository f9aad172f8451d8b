/* A question of linearizability, as a model puts it to the search. The object is an array of cells.
 * A call reads or writes one cell, or reads them all. */
#pragma once

#include "cluster-tests/checker/cells.h"
#include "cluster-tests/checker/history.h"

#define ALL_CELLS SIZE_MAX

/* An operation that succeeded, or a *crashed* one: a write whose outcome is unknown. */
struct call {
    const struct operation *operation;
    size_t cell;
    bool read_only;
    bool blind;         /* it succeeds, and leaves the same value, whatever the cell held */
    bool optional;      /* it succeeded, but the search may leave it out */
    const void *detail; /* the model's own */
};

static inline bool call_crashed(const struct call *call)
{
    return call->operation->outcome == OUTCOME_UNKNOWN;
}

/* Where a cell is CELL_UNKNOWN, these must allow whatever any value would allow. */
struct semantics {
    /* Whether a call on one cell can return what it did. If so, updates the cell. */
    bool (*step)(const struct call *call, uint64_t *cell);
    /* The same for a call on ALL_CELLS. */
    bool (*view)(const struct call *call, const uint64_t *cells, size_t count);
    /* False only if `writer` is never what lets `observer` do as it did. */
    bool (*feeds)(const struct call *writer, const struct call *observer);
};

struct problem {
    const struct semantics *semantics;
    size_t cell_count;
    struct call *calls; /* in order of invocation */
    size_t count;
    size_t until;     /* the completions after this time need no explanation */
    bool start_empty; /* or else the cells start unknown */
    size_t only_cell; /* the others are unknown throughout; or ALL_CELLS */
};
