/* Histories whose reads may be stale, as at rankd's levels BOUNDED and LOCAL.
 *
 * Each promise of those levels is that some *view* of the history fits the model as it stands. A
 * view leaves out the reads that the promise is not about, and puts off or forgets the completions
 * that those reads need not reflect. So the models know nothing of staleness.
 *
 *   View        Reads           Completions that bind them
 *   final       the final ones  all
 *   a process   its own         its own
 *   a node      those it gave   those of its reads
 *   the bound   all             all, but each only once the bound has passed */
#pragma once

#include "cluster-tests/checker/model.h"

#define STALENESS_UNBOUNDED UINT64_MAX

/* Whether the model has reads that can be told apart, and the history the times that a bound needs.
 */
bool stale_can_judge(const struct model *model, const struct history *history,
                     uint64_t staleness_ns, struct error *error);

/* Like model_judge(), where a :read that is not final may be that old. */
struct finding stale_judge(const struct model *model, const struct object *object,
                           uint64_t staleness_ns, struct budget budget);
