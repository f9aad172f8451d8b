#include "node/commands/limits.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    FREE_SCRATCH_BYTES = 8 << 20 /* so that small reads go on at the ceiling */
};

void call_refuse_for_memory(struct call *call)
{
    call->declined = true;
    reply_error(call->reply, call_limit_text(call));
}

uint64_t call_steps(const struct call *call)
{
    uint64_t bytes = 0;
    for (size_t at = 0; at < call->argc; at++)
        bytes += call->argv[at].size;
    return STEPS_PER_CALL + call->argc * STEPS_PER_ARGUMENT + bytes / BYTES_PER_STEP;
}

void call_run_read(struct call *call)
{
    struct keyspace *keyspace = call->database->keyspace;
    size_t start = reply_size(call->reply);
    if (keyspace->left.steps < 0)
        keyspace->left.stop = STOP_WORK;
    else
        call_run(call);
    keyspace_spend(keyspace, STEPS_PER_CALL + call->argc * STEPS_PER_ARGUMENT +
                                 (reply_size(call->reply) - start) / BYTES_PER_STEP);
    if (keyspace->left.stop != STOP_NONE) {
        struct error error;
        call_describe_stop(call, &error);
        reply_replace(call->reply, start, error.text);
    }
}

/* A read may take all that this node has left under its own ceiling. */
static uint64_t room_for_read(const struct keyspace *keyspace, uint64_t max_memory)
{
    struct memory_use use = {max_memory, keyspace_used_bytes(keyspace), 0};
    return max_memory != 0 ? memory_stamp_for(use).charge_ceiling : UINT64_MAX;
}

uint64_t call_scratch_room(const struct call *call)
{
    const struct keyspace *keyspace = call->database->keyspace;
    if (!call->context->is_logged)
        return MAX(room_for_read(keyspace, call->context->max_memory), FREE_SCRATCH_BYTES);
    return keyspace_is_metered(keyspace) ? MAX(keyspace_room(keyspace), FREE_SCRATCH_BYTES)
                                         : UINT64_MAX;
}

bool call_reserve(const struct call *call, uint64_t bytes)
{
    bool fits = bytes <= FREE_SCRATCH_BYTES || bytes <= call_scratch_room(call);
    if (!fits)
        call->database->keyspace->left.stop = STOP_CEILING;
    return fits;
}

bool call_admit(struct call *call, const struct value_type *type, struct bulk bulk,
                const struct key *old, uint64_t scratch_bytes)
{
    scratch_bytes -= MIN(scratch_bytes, FREE_SCRATCH_BYTES);
    bool fits = keyspace_admit(call->database->keyspace, type, bulk, old, scratch_bytes);
    if (!fits)
        call_refuse_for_memory(call);
    return fits;
}

bool call_admit_v1(struct call *call, uint64_t bytes)
{
    bool fits = keyspace_admit_v1(call->database->keyspace, bytes);
    if (!fits)
        call_refuse_for_memory(call);
    return fits;
}

void call_describe_stop(const struct call *call, struct error *error)
{
    const struct allowance *left = &call->database->keyspace->left;
    bool nests = (call->command->flags & COMMAND_NESTS) != 0;
    const char *outcome = nests && call->context->is_logged ? "; it has changed nothing" : "";
    if (left->stop == STOP_WORK)
        error_set(error, 0, "ERR the %s was stopped at its budget of %" PRId64 " steps of work%s",
                  nests ? "script" : "command", left->budget, outcome);
    else if (left->stop == STOP_MEMORY)
        error_set(error, 0, "ERR the script was stopped at its budget of %d MB of memory%s",
                  SCRIPT_HEAP_MB, outcome);
    else if (left->stop == STOP_OVERDUE)
        error_set(error, 0,
                  "TIMEOUT members of a key are still being expired; the read did not run");
    else if (!call->context->is_logged)
        error_set(error, 0, "OOM this read needs more memory than the node has left");
    else
        error_set(error, 0, OUT_OF_MEMORY_TEXT "%s", nests ? " It has changed nothing." : "");
}
