/* Which writes may go ahead as memory runs out, by the stamp of their entry. See
 * replication/memory_limit.h.
 *
 * Over the limit, a command with COMMAND_GROWS is refused. What can add far more than it weighs in
 * the log, or must go on over the limit, is charged against the ceiling. Charges go by counts and
 * lengths, never by what was allocated, on which replicas differ. */
#pragma once

#include "node/commands/command.h"

#define OUT_OF_MEMORY_TEXT "OOM command not allowed when used memory > 'maxmemory'."

enum {
    GROWTH_ELEMENT_BYTES = 24, /* about what a member or field takes beyond its text */
    GROWTH_KEY_BYTES = 128,
};

static inline bool growth_is_over_limit(const struct call *call)
{
    return call->database->keyspace->memory_stamp.over_limit;
}

/* Replies with the error, and marks the call as declined. */
void growth_refuse(struct call *call);

/* Runs a write, unless it may grow the data and that is over the limit. */
static inline void growth_run_write(struct call *call)
{
    if ((call->command->flags & COMMAND_GROWS) != 0 && growth_is_over_limit(call))
        growth_refuse(call);
    else
        call_run(call);
}

/* For what has happened, or must. */
void growth_charge(struct keyspace *keyspace, uint64_t bytes);

/* Charges the bytes if they fit under the ceiling, and otherwise refuses the call. */
bool growth_admit(struct call *call, uint64_t bytes);

/* The same, for a value that takes the place of `old`, which may be NULL. */
bool growth_admit_value(struct call *call, uint64_t bytes, const struct key *old);

/* What a copy of the key is charged. O(n). */
uint64_t growth_of_copy(const struct key *key);
