#include "node/machine/codec.h"

#include <inttypes.h>

#include "node/commands/table.h"

enum {
    PROPOSAL_FORMAT = 1,
    CATCH_UP_FORMAT = 2,
};

struct buffer *proposal_open(struct buffer *proposal)
{
    if (proposal->size == 0)
        pack_varint(proposal, PROPOSAL_FORMAT);
    return proposal;
}

void catch_ups_add(struct buffer *catch_ups, const struct database *database, struct slice key)
{
    pack_varint(catch_ups, database->number);
    pack_bytes(catch_ups, key);
}

bool catch_ups_take(struct unpacker *in, unsigned *database, struct slice *key)
{
    if (in->left == 0)
        return false;
    uint64_t number = unpack_varint(in);
    *database = (unsigned)number;
    *key = unpack_bytes(in);
    return !in->failed && number < DATABASE_COUNT;
}

void proposal_add_catch_ups(struct buffer *proposal, struct buffer *catch_ups)
{
    struct buffer whole = {0};
    pack_varint(&whole, CATCH_UP_FORMAT);
    pack_bytes(&whole, buffer_slice(catch_ups));
    if (proposal->size > 0) /* its own format is one byte */
        buffer_append(&whole, proposal->data + 1, proposal->size - 1);
    buffer_release(proposal);
    buffer_release(catch_ups);
    *proposal = whole;
}

bool proposal_take_head(struct unpacker *in, uint32_t version, struct slice *catch_ups,
                        struct error *error)
{
    uint64_t format = in->left > 0 ? unpack_varint(in) : PROPOSAL_FORMAT;
    bool has_catch_ups = format == CATCH_UP_FORMAT && version >= 2;
    *catch_ups = has_catch_ups ? unpack_bytes(in) : (struct slice){"", 0};
    return format == PROPOSAL_FORMAT || (has_catch_ups && !in->failed) ||
           error_set(error, 0, "this release cannot read its commands, which have format %" PRIu64,
                     format);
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
