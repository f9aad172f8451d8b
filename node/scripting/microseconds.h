/* TIME gives each caller a microsecond of its own, since rate limiters use it as a unique member.
 * Redis gets that from being slower than its clock. Here a whole batch of scripts has one log time,
 * in milliseconds, so they count up from it, into the next millisecond if need be. */
#pragma once

#include "node/commands/command.h"

/* All zeros is a new sequence. */
struct microseconds {
    int64_t clock_us; /* the latest time that it has been given */
    int64_t last_us;
};

/* At least `now_us`, and later than the last, unless the time has been rewound since. */
int64_t microseconds_next(struct microseconds *sequence, int64_t now_us);

/* What TIME says to a script, throughout its run. Runs from the log share a replicated sequence.
 * A read cannot change that, so it draws on its node's, after all that the log has given out. */
int64_t microseconds_of_run(struct call *call);
