/* EVAL and its kin, and SCRIPT.
 *
 * A script that may write goes into the log as it was sent, and every replica runs it. One that may
 * not is a read. */
#pragma once

#include "node/commands/command.h"
#include "node/scripting/store.h"

/* If the call runs a script, gives its name, whether the call has that or the source. */
bool script_call_name(const struct call *call, struct script_name *name);

/* What one node needs to run scripts. `seed` is for its hash tables. */
struct scripts *scripts_create(uint64_t seed);
void scripts_destroy(struct scripts *scripts);
