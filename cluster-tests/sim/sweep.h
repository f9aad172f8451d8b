/* Runs many seeds in worker processes, so that a crash, a failed assertion or a hang in the product
 * is put down to its seed like any other failure. */
#pragma once

#include "cluster-tests/sim/scenarios/scenarios.h"

enum {
    SWEEP_MAX_JOBS = 256
};

struct sweep {
    const struct scenario *scenario;
    uint64_t first_seed;
    uint64_t seed_count;
    uint64_t job_count;
    uint64_t max_failures; /* it stops after this many */
};

/* Reports each failure, the first with the end of its trace. Returns whether all seeds passed, and
 * adds those that did to the tally. */
bool sweep_run(const struct sweep *sweep, struct tally *tally);
