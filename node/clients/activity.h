/* What this node's clients have asked of it, and how long that took. It is for people and monitors:
 * nothing that a node does depends on it, so a simulated one needs no stopwatch. */
#pragma once

#include "node/clients/slowlog.h"
#include "proto/base/buffer.h"
#include "proto/base/histogram.h"

/* A clock that is cheap enough to read around every command. All zeros stands still. */
struct stopwatch {
    uint64_t (*ticks)(void);
    double ns_per_tick;
};

static inline uint64_t stopwatch_start(const struct stopwatch *stopwatch)
{
    return stopwatch->ticks != NULL ? stopwatch->ticks() : 0;
}

static inline uint64_t stopwatch_ns_since(const struct stopwatch *stopwatch, uint64_t start)
{
    int64_t ticks = (int64_t)(stopwatch_start(stopwatch) - start);
    return ticks > 0 ? (uint64_t)(int64_t)((double)ticks * stopwatch->ns_per_tick) : 0;
}

enum {
    TALLY_SLOTS = 1024, /* several times the number of rows */
    ERROR_CODE_COUNT = 11,
};

struct command_tally {
    const struct command *command;
    uint64_t calls;
    uint64_t failures;
    uint64_t time_ns;
};

struct activity {
    struct command_tally tallies[TALLY_SLOTS]; /* by row */
    uint64_t errors[ERROR_CODE_COUNT];
    struct histogram run_times;
    struct histogram commit_times;     /* from proposing a batch until it is applied here */
    struct histogram read_index_times; /* from asking for one until it passes */
    struct histogram batch_commands;
    struct histogram batch_bytes;
    struct slowlog slowlog;
};

/* For a call that a client has been answered. */
void activity_note(struct activity *activity, const struct command *command, uint64_t time_ns,
                   bool failed);

/* For an error reply, as it is sent. */
void activity_note_error(struct activity *activity, struct slice reply);

/* The sum of all rows that clients know by this command's name. */
struct command_tally activity_tally(const struct activity *activity, const struct command *command);

/* The first word of the errors that `errors` counts at this place. */
const char *activity_error_code(size_t place);

/* For CONFIG RESETSTAT. */
void activity_reset_totals(struct activity *activity);
