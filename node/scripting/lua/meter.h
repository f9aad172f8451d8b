/* Counts a script's work, in steps, and stops it when its budget is spent.
 *
 * A step is one instruction of the interpreter, or other work that takes about as long. Only what
 * is the same on every replica may be charged. The budget and every price decide where a script in
 * the log stops, so they are part of the log's format.
 *
 * Stopping jumps straight out of the interpreter, past any pcall, and leaves it in no state to go
 * on. So whoever charges, or calls Lua, must hold nothing that needs releasing. */
#pragma once

#include <setjmp.h>

#include "node/keyspace/stop.h"
#include "node/scripting/lua/arena.h"

enum {
    METER_BUDGET_STEPS = 100000000, /* unless the task sets `steps_left` otherwise */

    /* Bytes to a step. */
    BYTES_COPIED = 64,
    BYTES_EXAMINED = 4,
};

struct meter {
    uint64_t steps_left;
    uint64_t lookup_steps;  /* rises with the longest chain of colliding keys in any table */
    uint64_t message_steps; /* to word an error, Lua reads through the function that made it */
    struct arena *arena;
    enum stop stop;
    jmp_buf exit;
};

/* Set only while a sandbox runs. Most of the calls that probes.c intercepts have no argument
 * through which it could be reached. */
extern _Thread_local struct meter *running_meter;

_Noreturn void meter_stop(enum stop stop);

static inline void meter_charge(uint64_t steps)
{
    if (steps > running_meter->steps_left)
        meter_stop(STOP_WORK);
    running_meter->steps_left -= steps;
}

/* For steps that may each look a key up in a table. */
static inline void meter_charge_lookups(uint64_t count)
{
    meter_charge(count * running_meter->lookup_steps);
}

/* A lua_Alloc on the running meter's arena, which stops the script rather than fail. */
void *meter_allocate(void *unused, void *block, size_t old_size, size_t size);
