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
                 struct unpacker *restrict in, uint64_t *code)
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

static bool have_one_key(const struct call *a, const struct call *b)
{
    return a->database == b->database && slice_equal(first_key(a), first_key(b));
}

/* A run of calls on one key, as on a busy board, needs only one lookup. */
static void find_keys(struct call **calls, size_t count, uint64_t generation)
{
    uint64_t hashes[WINDOW_SIZE];
    bool repeats[WINDOW_SIZE];
    for (size_t i = 0; i < count; i++) {
        repeats[i] = i > 0 && have_one_key(calls[i - 1], calls[i]);
        if (repeats[i])
            continue;
        hashes[i] = table_hash(&calls[i]->database->keys, first_key(calls[i]));
        table_prefetch_bucket(&calls[i]->database->keys, hashes[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (!repeats[i])
            table_prefetch_entry(&calls[i]->database->keys, hashes[i]);
    }
    for (size_t i = 0; i < count; i++) {
        struct call *call = calls[i];
        call->key = repeats[i] ? calls[i - 1]->key
                               : database_find_hashed(call->database, first_key(call), hashes[i]);
        call->key_generation = generation;
    }
}

static bool has_type(const struct call *call, enum key_type type)
{
    return call->key != NULL && key_type(call->key) == type;
}

/* Nearly every command on a hash names a field after the key. A wrong guess does no harm. */
static void prefetch_fields(struct call **calls, size_t count)
{
    const struct fields *fields[WINDOW_SIZE];
    uint64_t started[WINDOW_SIZE];
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        const struct call *call = calls[i];
        if (!has_type(call, KEY_HASH))
            continue;
        fields[found] = &call->key->fields;
        started[found] =
            fields_prefetch_start(fields[found], call->argc > 2 ? call->argv[2] : slice_of(""));
        found++;
    }
    for (size_t i = 0; i < found; i++)
        fields_prefetch_finish(fields[i], started[i]);
}

static void prefetch_sorted_sets(struct keyspace *keyspace, struct call **calls, size_t count)
{
    struct zset_hint hints[WINDOW_SIZE * CALL_MAX_HINTS];
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        const struct call *call = calls[i];
        if (call->command->hint == NULL || call->key == NULL)
            continue;
        size_t added = call->command->hint(call, &hints[found]);
        if (added > 0 && hints[found].set != NULL) {
            found += added;
        } else if (has_type(call, KEY_SORTED_SET)) {
            for (; added > 0; added--)
                hints[found++].set = &call->key->zset;
        }
    }
    if (found > 0)
        zset_prefetch(&keyspace->zsets, hints, found);
}

void window_prefetch(struct window *window)
{
    struct call *keyed[WINDOW_SIZE];
    size_t count = 0;
    for (size_t i = 0; i < window->count; i++) {
        if (window->calls[i].command->keys.first > 0)
            keyed[count++] = &window->calls[i];
    }
    if (count < 2)
        return; /* nothing to overlap */
    struct keyspace *keyspace = window->instance->keyspace;
    find_keys(keyed, count, keyspace->generation);
    prefetch_fields(keyed, count);
    prefetch_sorted_sets(keyspace, keyed, count);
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
