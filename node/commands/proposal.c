#include "node/commands/proposal.h"

#include <inttypes.h>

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

static bool add_write(struct window *window, struct unpacker *in, struct error *error)
{
    uint64_t code;
    struct call *call = window_add(window, in, &code);
    if (call == NULL)
        return error_set(error, 0, "a command is malformed");
    const struct command *command = command_table_by_code(window->instance->commands, code);
    if (command == NULL)
        return error_set(error, 0, "command %" PRIu64 " is unknown to this release", code);

    call->command = command;
    call->connection = NULL;
    if (!command_accepts_count(command, call->argc) ||
        (command->parse != NULL && !command->parse(call, error)))
        return error_set(error, 0, "this release does not accept the arguments of a %s",
                         command->name);
    return true;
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

    struct reply discard = {NULL, RESP3, 0};
    while (in.left > 0) {
        while (in.left > 0 && window->count < WINDOW_SIZE) {
            if (!add_write(window, &in, error)) {
                window_clear(window);
                return false;
            }
        }
        window_prefetch(window);
        for (size_t i = 0; i < window->count; i++) {
            window->calls[i].reply = &discard;
            window->calls[i].command->run(&window->calls[i]);
        }
        window_clear(window);
    }
    return true;
}
