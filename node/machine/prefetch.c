#include "node/machine/prefetch.h"

#include <sys/param.h>

#include "node/keyspace/parts.h"

enum {
    KEPT_LIST_BYTES = 16 << 10
};

static bool has_keys(const struct call *call)
{
    return call->command->keys.first > 0 && call->argc > 0;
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
static void find_keys(struct prefetch_batch *batch, uint64_t generation)
{
    struct call *calls[PREFETCH_BATCH_SIZE];
    struct table_search searches[PREFETCH_BATCH_SIZE];
    size_t count = 0;
    for (struct call *call = batch->calls; call < batch->calls + batch->count; call++) {
        if (!has_keys(call))
            continue;
        searches[count] = count > 0 && have_one_key(calls[count - 1], call)
                              ? (struct table_search){0}
                              : table_search_start(&call->database->keys, first_key(call));
        calls[count++] = call;
    }
    if (count == 0)
        return;
    table_search_prefetch(searches, count);
    struct key *key = NULL;
    for (size_t i = 0; i < count; i++) {
        if (searches[i].table != NULL)
            key = database_find_hashed(calls[i]->database, first_key(calls[i]), searches[i].hash);
        calls[i]->key = key;
        calls[i]->key_generation = generation;
    }
}

static void prefetch_deadlines(struct call **calls, size_t count)
{
    struct table_search searches[ZSET_BATCH];
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        const struct key *key = calls[i]->key;
        if (key_has_parts(key) && (i == 0 || key != calls[i - 1]->key))
            searches[found++] =
                part_search_start(calls[i]->database, part_of(key, PART_DEADLINES, 0));
    }
    if (found > 0)
        table_search_prefetch(searches, found);
}

/* A command on a hash that has no hint nearly always names a field after the key. A wrong guess
 * does no harm. */
static struct slice likely_field(const struct call *call, const struct zset_hint *hint)
{
    if (hint != NULL)
        return (struct slice){hint->member, hint->size};
    return call->argc > 2 ? call->argv[2] : slice_of("");
}

static void prefetch_values(struct keyspace *keyspace, struct call **calls, size_t count)
{
    struct table_search fields[ZSET_BATCH];
    struct zset_hint hints[ZSET_BATCH * CALL_MAX_HINTS];
    size_t field_count = 0, hint_count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct call *call = calls[i];
        const struct value_type *type = value_type_of(call->key);
        struct zset_hint *own = &hints[hint_count];
        size_t added = call->command->hint != NULL ? call->command->hint(call, own) : 0;
        if (type == &hash_type)
            fields[field_count++] =
                fields_search_start(&call->key->fields, likely_field(call, added > 0 ? own : NULL));
        else if (type->prefetch != NULL)
            type->prefetch(call->key);

        if (added > 0 && own->set != NULL) {
            hint_count += added;
        } else if (type->is_zset) {
            for (; added > 0; added--)
                hints[hint_count++].set = &call->key->zset;
        }
    }
    if (field_count > 0)
        table_search_prefetch(fields, field_count);
    if (hint_count > 0)
        zset_prefetch(&keyspace->zsets, hints, hint_count);
}

void prefetch_batch_reach(struct prefetch_batch *batch, struct keyspace *keyspace, size_t place)
{
    if (place % ZSET_BATCH != 0 || batch->count - place < 2)
        return;
    if (place == 0)
        find_keys(batch, keyspace->generation);
    struct call *calls[ZSET_BATCH];
    size_t count = 0;
    for (size_t i = place; i < MIN(batch->count, place + ZSET_BATCH); i++) {
        struct call *call = &batch->calls[i];
        /* Earlier calls may have added or removed keys. */
        if (has_keys(call) && call_refresh_key(call) != NULL)
            calls[count++] = call;
    }
    prefetch_deadlines(calls, count);
    prefetch_values(keyspace, calls, count);
}

void prefetch_batch_clear(struct prefetch_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->argument_lists[i].capacity > KEPT_LIST_BYTES)
            buffer_release(&batch->argument_lists[i]);
    }
    batch->count = 0;
}

void prefetch_batch_release(struct prefetch_batch *batch)
{
    for (size_t i = 0; i < PREFETCH_BATCH_SIZE; i++)
        buffer_release(&batch->argument_lists[i]);
}
