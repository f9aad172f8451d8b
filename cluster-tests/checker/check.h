/* From the text of a history to a verdict. */
#pragma once

#include "cluster-tests/checker/stale.h"

struct check {
    const struct model *model;
    uint64_t staleness_ns;
    struct history history;
    struct finding finding; /* its witness points into the history */
};

/* The model of that name, or NULL. */
const struct model *check_find_model(const char *name);

/* A history that cannot be read, or that proves nothing, is undecided. Reads may be as old as
 * `staleness_ns`, which is 0 if they are linearizable. */
void check_run(struct check *check, const struct model *model, uint64_t staleness_ns,
               struct slice text, struct budget *budget);
void check_release(struct check *check);
