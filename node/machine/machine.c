#include "node/machine/machine.h"

#include <stdlib.h>

#include "node/commands/growth.h"
#include "node/machine/codec.h"
#include "node/scripting/eval.h"

/* One pass over an entry's writes and a sink's calls. */
struct pass {
    struct machine *machine;
    struct sink *sink;
    struct unpacker writes;

    /* What is left of a transaction's body, and what its header decided. */
    size_t body_left;
    bool body_runs;
};

struct machine *machine_create(struct host *host, const struct command_family *families)
{
    struct machine *machine = must_calloc(1, sizeof *machine);
    machine->keyspace = keyspace_create(host);
    machine->context = (struct call_context){.commands = command_table_create(families),
                                             .scripts = scripts_create(host->random(host)),
                                             .is_logged = true};
    return machine;
}

void machine_destroy(struct machine *machine)
{
    prefetch_batch_release(&machine->batch);
    scripts_destroy(machine->context.scripts);
    free((void *)machine->context.commands);
    keyspace_destroy(machine->keyspace);
    free(machine);
}

static bool fill_batch(struct pass *pass, struct error *error)
{
    struct machine *machine = pass->machine;
    struct prefetch_batch *batch = &machine->batch;
    for (; batch->count < PREFETCH_BATCH_SIZE; batch->count++) {
        enum sink_next next = pass->sink != NULL ? pass->sink->next(pass->sink, batch) : SINK_END;
        assert(pass->sink == NULL || next == SINK_OWN ||
               (next == SINK_WRITE) == (pass->writes.left > 0));
        if (next == SINK_OWN)
            continue;
        if (pass->writes.left == 0)
            break;
        struct call *call = &batch->calls[batch->count];
        call->context = &machine->context;
        if (!call_decode_write(call, machine->keyspace, &batch->argument_lists[batch->count],
                               &pass->writes, error))
            return false;
    }
    return true;
}

static void run_call(struct sink *sink, struct call *call, size_t place)
{
    if (sink == NULL) {
        call->reply = &(struct reply){.version = RESP3};
        growth_run_write(call);
        call->reply = NULL;
    } else if (call->context->is_logged) {
        sink->begin_write(sink, call, place);
        growth_run_write(call);
        sink->end_write(sink, call, place);
    } else {
        sink->run_own(sink, call, place);
    }
}

static void run_batch(struct pass *pass)
{
    struct prefetch_batch *batch = &pass->machine->batch;
    prefetch_batch_fetch(batch, pass->machine->keyspace);
    for (size_t place = 0; place < batch->count; place++) {
        struct call *call = &batch->calls[place];
        if (pass->body_left == 0 || pass->body_runs)
            run_call(pass->sink, call, place);
        else if (pass->sink != NULL)
            pass->sink->skip(pass->sink, place);

        if (pass->body_left > 0) {
            pass->body_left--;
        } else {
            pass->body_left = call->body_length;
            pass->body_runs = call->body_runs;
        }
        if (pass->sink != NULL)
            pass->sink->in_transaction = pass->body_left > 0;
    }
}

static bool run_pass(struct pass *pass, struct error *error)
{
    struct prefetch_batch *batch = &pass->machine->batch;
    bool is_whole, was_full;
    do {
        is_whole = fill_batch(pass, error);
        was_full = batch->count == PREFETCH_BATCH_SIZE;
        if (is_whole)
            run_batch(pass);
        prefetch_batch_clear(batch);
    } while (was_full);
    return is_whole;
}

bool machine_apply(struct machine *machine, const struct committed *entry, struct sink *sink,
                   struct error *error)
{
    machine->context.version = entry->version;
    machine->keyspace->memory_stamp = entry->memory;
    keyspace_advance(machine->keyspace, entry->time_ms);
    struct pass pass = {.machine = machine, .sink = sink, .writes = unpacker_of(entry->commands)};
    return proposal_check_format(&pass.writes, error) && run_pass(&pass, error);
}

void machine_read(struct machine *machine, struct sink *sink)
{
    struct error unused;
    run_pass(&(struct pass){.machine = machine, .sink = sink}, &unused);
}
