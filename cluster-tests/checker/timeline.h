/* A problem's calls, indexed for the search. A *position* is the moment before a call completes.
 * Each call that succeeded holds a *slot* while it is open, so a set of open calls is one word. */
#pragma once

#include "cluster-tests/checker/problem.h"

enum {
    TIMELINE_SLOTS = 64
};

struct position {
    const struct call **calls; /* by slot */
    uint64_t reads;            /* the slots of open read-only calls */
    uint64_t views;            /* those of them on ALL_CELLS */
    uint64_t writes;
    uint64_t fresh;       /* slots taken since the previous position */
    unsigned due;         /* the slot of the call that completes */
    size_t crashed_count; /* how many crashed calls have been invoked */
    /* A round ends when all the calls that were open at its start have completed. It measures how
     * far back a choice is, whatever the number of clients and however slow one of them is. */
    size_t round;
};

struct crashed_call {
    const struct call *call;
    size_t twin; /* the index + 1 of the last one before it that does the same, or 0 */
};

struct timeline {
    struct position *positions;
    size_t count;
    struct crashed_call *crashed;
    size_t crashed_count;
};

/* Allocates from `arena`. Returns false if more calls are open at once than there are slots. */
bool timeline_build(struct timeline *timeline, const struct problem *problem, struct table *arena);

static inline uint64_t slot_bit(unsigned slot)
{
    return (uint64_t)1 << slot;
}

static inline unsigned lowest_slot(uint64_t slots)
{
    return (unsigned)__builtin_ctzll(slots);
}
