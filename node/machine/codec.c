#include "node/machine/codec.h"

#include <inttypes.h>

#include "node/commands/table.h"

enum {
    PROPOSAL_FORMAT = 1
};

struct buffer *proposal_open(struct buffer *proposal)
{
    if (proposal->size == 0)
        pack_varint(proposal, PROPOSAL_FORMAT);
    return proposal;
}

bool proposal_check_format(struct unpacker *in, struct error *error)
{
    uint64_t format = in->left > 0 ? unpack_varint(in) : PROPOSAL_FORMAT;
    return format == PROPOSAL_FORMAT ||
           error_set(error, 0, "its commands have format %" PRIu64 ", and this release reads %d",
                     format, PROPOSAL_FORMAT);
}

static inline char *put_head(char *at, const struct command *command, unsigned database,
                             size_t argc)
{
    return put_varint(put_varint(put_varint(at, command->code), database), argc - 1);
}

void call_encode_head(const struct command *command, unsigned database, size_t argc,
                      struct buffer *out)
{
    char *end = put_head(buffer_reserve(out, 3 * VARINT_MAX_SIZE), command, database, argc);
    out->size = (size_t)(end - out->data);
}

/* It goes by copies of its pointers, since a store of a char could otherwise change any of them. */
void call_encode(const struct call *call, struct buffer *out)
{
    const struct slice *argv = call->argv, *end = argv + call->argc;
    size_t most = 3 * VARINT_MAX_SIZE;
    for (const struct slice *each = argv + 1; each < end; each++)
        most += each->size + 1 + each->size / 0x80;
    char *at =
        put_head(buffer_reserve(out, most), call->command, call->database->number, call->argc);
    while (++argv < end) {
        struct slice argument = *argv;
        at = put_varint(at, argument.size);
        copy_bytes(at, argument.data, argument.size);
        at += argument.size;
    }
    out->size = (size_t)(at - out->data);
}

bool call_decode(struct call *call, struct keyspace *keyspace, struct buffer *argument_list,
                 struct unpacker *bytes, uint64_t *code)
{
    struct unpacker copy = *bytes, *in = &copy; /* which can stay in registers */
    *code = unpack_varint(in);
    uint64_t database = unpack_varint(in);
    uint64_t count = unpack_varint(in);
    if (database >= DATABASE_COUNT || count > in->left)
        return false;

    size_t argc = count + 1;
    struct slice *argv = (void *)buffer_reserve(argument_list, argc * sizeof *argv);
    argv[0] = (struct slice){"", 0};
    for (size_t i = 1; i < argc; i++)
        argv[i] = unpack_bytes(in);

    call->argv = argv;
    call->argc = argc;
    call->database = &keyspace->databases[database];
    call->body_length = 0;
    call->body_runs = false;
    call->key_generation = 0;
    *bytes = copy;
    return !in->failed;
}

bool call_decode_write(struct call *call, struct keyspace *keyspace, struct buffer *argument_list,
                       struct unpacker *in, struct error *error)
{
    uint64_t code;
    if (!call_decode(call, keyspace, argument_list, in, &code))
        return error_set(error, 0, "a command is malformed");
    const struct command *command = command_table_by_code(call->context->commands, code);
    if (command == NULL || !call_allows(call, command->name, command->since))
        return error_set(error, 0, "command %" PRIu64 " is unknown to this release", code);
    call->command = command;
    return (call_count_is_valid(call) && call_parse(call, error)) ||
           error_set(error, 0, "this release does not accept the arguments of a %s", command->name);
}

bool call_decode_blocking(struct call *call, const struct call *outer, struct buffer *argument_list,
                          struct slice encoded, struct error *error)
{
    struct unpacker in = unpacker_of(encoded);
    call->context = outer->context;
    return call_decode_write(call, outer->database->keyspace, argument_list, &in, error) &&
           ((call->command->flags & COMMAND_BLOCKS) != 0 ||
            error_set(error, 0, "a %s cannot wait", call->command->name));
}
