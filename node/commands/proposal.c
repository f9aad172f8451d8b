#include "node/commands/proposal.h"

#include <inttypes.h>

#include "node/commands/growth.h"
#include "node/commands/table.h"

enum {
    PROPOSAL_VERSION = 1
};

void proposal_add(struct buffer *proposal, struct slice encoded_call)
{
    if (proposal->size == 0)
        pack_varint(proposal, PROPOSAL_VERSION);
    buffer_append(proposal, encoded_call.data, encoded_call.size);
}

/* Finds and parses a write that has been decoded. Its row must have the `required` flags. */
static bool parse_write(struct call *call, uint64_t code, unsigned required, struct error *error)
{
    const struct command *command = command_table_by_code(call->instance->commands, code);
    if (command == NULL || (command->flags & required) != required)
        return error_set(error, 0, "command %" PRIu64 " is unknown to this release", code);

    call->command = command;
    call->connection = NULL;
    if (!command_accepts_count(command, call->argc) ||
        (command->parse != NULL && !command->parse(call, error)))
        return error_set(error, 0, "this release does not accept the arguments of a %s",
                         command->name);
    return true;
}

static bool refuse_malformed(struct error *error)
{
    return error_set(error, 0, "a command is malformed");
}

static bool add_write(struct window *window, struct unpacker *in, struct error *error)
{
    uint64_t code;
    struct call *call = window_add(window, in, &code);
    return call != NULL ? parse_write(call, code, 0, error) : refuse_malformed(error);
}

bool nested_call_open(struct nested_call *nested, struct instance *instance, struct slice encoded,
                      unsigned required_flags, struct error *error)
{
    struct unpacker in = unpacker_of(encoded);
    uint64_t code;
    nested->argument_list = (struct buffer){0};
    bool ok = call_decode(&nested->call, instance, &nested->argument_list, &in, &code)
                  ? parse_write(&nested->call, code, required_flags, error)
                  : refuse_malformed(error);
    if (!ok)
        nested_call_close(nested);
    return ok;
}

void nested_call_run(struct nested_call *nested, struct reply *reply)
{
    nested->call.reply = reply;
    nested->call.command->run(&nested->call);
}

void nested_call_close(struct nested_call *nested)
{
    buffer_release(&nested->argument_list);
}

bool proposal_apply(struct window *window, struct slice proposal, struct error *error)
{
    if (proposal.size == 0)
        return true;
    struct unpacker in = unpacker_of(proposal);
    uint64_t version = unpack_varint(&in);
    if (version != PROPOSAL_VERSION)
        return error_set(error, 0,
                         "its commands have format %" PRIu64 ", and this release reads %d", version,
                         PROPOSAL_VERSION);

    struct reply discard = {.version = RESP3};
    size_t calls_to_skip = 0;
    while (in.left > 0) {
        while (in.left > 0 && window->count < WINDOW_SIZE) {
            if (!add_write(window, &in, error)) {
                window_clear(window);
                return false;
            }
        }
        window_prefetch(window);
        for (size_t i = 0; i < window->count; i++) {
            struct call *call = &window->calls[i];
            if (calls_to_skip > 0) {
                calls_to_skip--;
                continue;
            }
            call->reply = &discard;
            growth_run_write(call);
            calls_to_skip = call->sequel_runs ? 0 : call->sequel_length;
        }
        window_clear(window);
    }
    return true;
}
