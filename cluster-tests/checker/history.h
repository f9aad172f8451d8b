/* A Jepsen history: invocations paired with their completions, and grouped by key. */
#pragma once

#include "cluster-tests/checker/edn.h"
#include "proto/base/error.h"

/* The time of something that never happened. Other times count the history's events from 1. */
#define NEVER SIZE_MAX

enum outcome {
    OUTCOME_UNKNOWN, /* :info, or never completed */
    OUTCOME_OK,
    OUTCOME_FAILED,
};

/* One :f of a model. A list of them ends with a NULL name. */
struct function {
    const char *name;
    const char *argument; /* the shape of the invocation's value: see shape.h */
    const char *result;   /* and of the :ok completion's */
    const char *usage;    /* both, for a person */
};

struct operation {
    size_t function; /* its place in the model's list */
    enum outcome outcome;
    const struct edn *process;
    const struct edn *node; /* or NULL */
    const struct edn *key;  /* or NULL */
    const struct edn *argument;
    const struct edn *result; /* NULL unless the outcome is OK */
    size_t invoked;
    size_t completed;    /* NEVER if the outcome is unknown */
    uint64_t invoked_ns; /* by :time */
    uint64_t completed_ns;
    bool is_final;
    size_t invocation_line;
    size_t completion_line; /* or 0 */
};

/* The operations on one key, in order of invocation. */
struct object {
    const struct operation *operations;
    size_t count;
};

struct history {
    struct edn_store store;
    struct operation *operations;
    size_t count;
    struct object *objects;
    size_t object_count;
    size_t untimed_line; /* the first whose :time is missing or out of order, or 0 */
};

/* Errors name the line. Release the history whether or not this succeeds. */
bool history_read(struct history *history, struct slice text, const struct function *functions,
                  struct budget *budget, struct error *error);
void history_release(struct history *history);

size_t object_count_outcome(struct object object, enum outcome outcome);

struct event {
    const struct operation *operation;
    bool is_completion;
};

/* The invocations and completions of the operations that did not fail, in order, and then one with
 * a NULL operation. Unknown outcomes have no completion. The array lives in `arena`. */
const struct event *object_events(const struct object *object, struct table *arena);
