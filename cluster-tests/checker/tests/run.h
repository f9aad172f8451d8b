/* Generated runs of concurrent clients against a plain register or sorted set, and a brute-force
 * judge of them. Neither shares any logic with the checker. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/random.h"

enum {
    RUN_MAX_MEMBERS = 256,
    RUN_MAX_CLIENTS = 64,
};

struct run_settings {
    bool sorted_set;
    int operations;
    int clients;
    int crashes; /* about this many operations end as :info, and half of those take effect */
    int values;  /* to write, or scores */
    int members;
    int slow_percent; /* of operations take 30 times as long */
};

struct run {
    struct run_settings settings;
    struct run_operation *operations;
};

/* A run that is linearizable. */
struct run run_generate(struct run_settings settings, struct random *random);
void run_release(struct run *run);

/* Gives a successful operation, at `index` or the next after it that can have one, the result that
 * it would have had earlier or later. That may well make the run invalid. */
void run_mutate(struct run *run, int index, struct random *random);

/* Appends the run as a history. `extra` goes into every map. */
void run_print(const struct run *run, const char *extra, struct buffer *out);

/* Tries every order. Only for a dozen operations or so. */
bool run_is_linearizable(const struct run *run);

static inline const char *run_model(const struct run *run)
{
    return run->settings.sorted_set ? "sorted-set" : "cas-register";
}
