#include "node/commands/window.h"

enum {
    KEPT_LIST_BYTES = 16 << 10
};

void call_encode_head(const struct command *command, unsigned database, size_t argc,
                      struct buffer *out)
{
    pack_varint(out, command->code);
    pack_varint(out, database);
    pack_varint(out, argc - 1);
}

void call_encode(const struct call *call, struct buffer *out)
{
    call_encode_head(call->command, call->database->number, call->argc, out);
    for (size_t i = 1; i < call->argc; i++)
        pack_bytes(out, call->argv[i]);
}

struct slice call_skip(struct unpacker *in)
{
    const char *start = in->at;
    unpack_varint(in);
    unpack_varint(in);
    for (uint64_t count = unpack_varint(in); count > 0; count--)
        unpack_bytes(in);
    return (struct slice){start, (size_t)(in->at - start)};
}

bool call_decode(struct call *call, struct instance *instance, struct buffer *argument_list,
                 struct unpacker *in, uint64_t *code)
{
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
    call->instance = instance;
    call->database = &instance->keyspace->databases[database];
    call->sequel_length = 0;
    call->sequel_runs = false;
    call->key_generation = 0;
    return !in->failed;
}

struct call *window_add(struct window *window, struct unpacker *in, uint64_t *code)
{
    struct call *call = &window->calls[window->count];
    if (!call_decode(call, window->instance, &window->argument_lists[window->count], in, code))
        return NULL;
    window->count++;
    return call;
}

static struct slice first_key(const struct call *call)
{
    return call->argv[call->command->keys.first];
}

static void find_keys(struct call **calls, size_t count, uint64_t generation)
{
    uint64_t hashes[WINDOW_SIZE];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = table_hash(&calls[i]->database->keys, first_key(calls[i]));
        table_prefetch_bucket(&calls[i]->database->keys, hashes[i]);
    }
    for (size_t i = 0; i < count; i++)
        table_prefetch_entry(&calls[i]->database->keys, hashes[i]);
    for (size_t i = 0; i < count; i++) {
        struct call *call = calls[i];
        call->key = database_find_hashed(call->database, first_key(call), hashes[i]);
        call->key_generation = generation;
    }
}

void window_prefetch(struct window *window)
{
    struct call *keyed[WINDOW_SIZE];
    size_t keyed_count = 0;
    for (size_t i = 0; i < window->count; i++) {
        if (window->calls[i].command->keys.first > 0)
            keyed[keyed_count++] = &window->calls[i];
    }
    if (keyed_count < 2)
        return; /* nothing to overlap */
    struct keyspace *keyspace = window->instance->keyspace;
    find_keys(keyed, keyed_count, keyspace->generation);

    struct zset_hint hints[WINDOW_SIZE * CALL_MAX_HINTS];
    size_t count = 0;
    for (size_t i = 0; i < keyed_count; i++) {
        const struct call *call = keyed[i];
        if (call->command->hint == NULL || call->key == NULL ||
            key_type(call->key) != KEY_SORTED_SET)
            continue;
        for (size_t added = call->command->hint(call, &hints[count]); added > 0; added--)
            hints[count++].set = &call->key->zset;
    }
    if (count > 0)
        zset_prefetch(&keyspace->zsets, hints, count);
}

void window_clear(struct window *window)
{
    for (size_t i = 0; i < window->count; i++) {
        if (window->argument_lists[i].capacity > KEPT_LIST_BYTES)
            buffer_release(&window->argument_lists[i]);
    }
    window->count = 0;
}

void window_release(struct window *window)
{
    for (size_t i = 0; i < WINDOW_SIZE; i++)
        buffer_release(&window->argument_lists[i]);
}
