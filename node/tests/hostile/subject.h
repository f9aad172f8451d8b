/* A state machine that takes the place of a fake cluster's replica, and is measured as it applies.
 * The reads that the cluster's own node runs are measured too. There can be one at a time. */
#pragma once

#include "node/tests/fake_cluster.h"

struct tally {
    /* Work. */
    int64_t blocks;
    int64_t steps;
    int64_t freed_bytes; /* by units that left less than they found */

    /* Memory, from the start of the measurement. */
    int64_t bytes;
    int64_t peak_bytes;
    int64_t charged_bytes;
    int64_t peak_charged_bytes;
    int64_t peak_undo_bytes; /* as it is charged */
};

struct measurement {
    struct tally writes;
    struct tally reads; /* of memory, only the peak of any one read, without its reply */
};

void subject_start(struct fake_cluster *cluster);
void subject_stop(void);

/* Of both nodes. */
void subject_advance(int64_t time_ms);

/* Replaces the subject's data by a snapshot of the node's. */
void subject_reload(void);

/* Caches are emptied at both ends, so that `bytes` is the growth of the data. */
void subject_begin(void);
struct measurement subject_end(void);
