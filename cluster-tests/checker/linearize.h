/* Decides whether the calls on one object are linearizable, and shows why if they are not. */
#pragma once

#include "cluster-tests/checker/model.h"
#include "cluster-tests/checker/problem.h"

/* `calls` are in order of invocation, and there is at least one cell. */
void linearize(const struct semantics *semantics, size_t cell_count, struct call *calls,
               size_t count, struct budget *budget, struct finding *finding);
