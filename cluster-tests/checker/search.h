/* The search for a linearization. It is exact, and can be paused and resumed. */
#pragma once

#include "cluster-tests/checker/problem.h"

enum search_result {
    SEARCH_LINEARIZABLE,
    SEARCH_IMPOSSIBLE,
    SEARCH_STALLED, /* it can be resumed */
    SEARCH_OUT_OF_BUDGET,
    SEARCH_TOO_CONCURRENT, /* see TIMELINE_SLOTS */
};

/* The problem and its calls must outlive the search. */
struct search *search_create(const struct problem *problem, struct budget *budget);
void search_destroy(struct search *search);

/* Searches until it has an answer, or has tried `patience` moves without getting any further. */
enum search_result search_run(struct search *search, size_t patience);

/* The first call whose completion the search has not got past. Only for a search that is
 * impossible, stalled or out of budget. */
const struct call *search_obstacle(const struct search *search);
