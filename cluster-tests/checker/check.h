/* From the text of a history to a verdict. */
#pragma once

#include "cluster-tests/checker/model.h"

struct check {
    const struct model *model;
    struct history history;
    struct finding finding; /* its witness points into the history */
};

/* The model of that name, or NULL. */
const struct model *check_find_model(const char *name);

/* A history that cannot be read, or that proves nothing, is undecided. */
void check_run(struct check *check, const struct model *model, struct slice text,
               struct budget *budget);
void check_release(struct check *check);
