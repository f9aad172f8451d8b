/* Runs a call within the limits on memory and work.
 *
 * Over the memory limit, a write with COMMAND_GROWS is refused. Past the ceiling above that limit,
 * or out of work, a call is stopped: node/keyspace/meter.h counts, and node/machine/machine.c
 * undoes. A handler that finds itself stopped just returns, since its reply will be replaced. */
#pragma once

#include "node/commands/command.h"

#define DISCARDED_TEXT "EXECABORT Transaction discarded because of: "
#define OUT_OF_MEMORY_TEXT "OOM command not allowed when used memory > 'maxmemory'."
#define SHORT_OF_DISK_TEXT                                                                         \
    "OOM command not allowed when the cluster's disks are nearly full; remove data or add space."

enum {
    STEPS_PER_CALL = 30,
    STEPS_PER_ARGUMENT = 10,
    SCRIPT_HEAP_MB = 128,
};

/* What counts against the memory limit. It differs between nodes. */
static inline uint64_t keyspace_used_bytes(const struct keyspace *keyspace)
{
    return sizeof *keyspace + keyspace_footprint(keyspace);
}

static inline bool call_is_over_limit(const struct call *call)
{
    return call->database->keyspace->memory_stamp.over_limit;
}

static inline const char *call_limit_text(const struct call *call)
{
    return call->database->keyspace->memory_stamp.short_of_disk ? SHORT_OF_DISK_TEXT
                                                                : OUT_OF_MEMORY_TEXT;
}

/* Replies with the error, and marks the call as declined. */
void call_refuse_for_memory(struct call *call);

static inline void call_run_write(struct call *call)
{
    if ((call->command->flags & COMMAND_GROWS) != 0 && call_is_over_limit(call))
        call_refuse_for_memory(call);
    else
        call_run(call);
}

/* For a client's read. A limit fails only the read, so this gives the error too. */
void call_run_read(struct call *call);

/* What any call costs before its handler has done anything. */
uint64_t call_steps(const struct call *call);

/* How much memory the handler may take while it runs. */
uint64_t call_scratch_room(const struct call *call);

/* Stops the call and returns false if that is less than `bytes`. */
bool call_reserve(const struct call *call, uint64_t bytes);

/* As keyspace_admit(), for the call's own keyspace. */
bool call_admit(struct call *call, const struct value_type *type, struct bulk bulk,
                const struct key *old, uint64_t scratch_bytes);

/* As keyspace_admit_v1(). */
bool call_admit_v1(struct call *call, uint64_t bytes);

/* The error for a call that has been stopped, and undone if it wrote. */
void call_describe_stop(const struct call *call, struct error *error);
