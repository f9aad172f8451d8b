/* The sorted set as a value of the keyspace. Its elements are (member, score), saved in rank order
 * so that loading needs no search. */
#include "node/keyspace/sorted_set.h"

#include <xxhash.h>

#include "node/keyspace/bookkeeping.h"
#include "node/keyspace/value_type.h"
#include "proto/base/random.h"

union score {
    double value;
    uint64_t bits;
};

static uint64_t member_hash(struct slice member)
{
    return XXH3_64bits(member.data, member.size);
}

/* In two steps, so that a change of score hashes the member once. */
static uint64_t element_hash(uint64_t of_member, double score)
{
    struct random mixer = {of_member ^ (union score){.value = score}.bits};
    return random_next(&mixer);
}

struct zset_change sorted_set_upsert(struct database *database, struct key *key,
                                     struct slice member, double score, unsigned flags)
{
    struct zset_context *zsets = &database->keyspace->zsets;
    size_t bytes = zsets->bytes;
    struct zset_change change =
        zset_upsert(zsets, &key->zset, member.data, member.size, score, flags);
    database->zset_bytes += zsets->bytes - bytes;
    if (change.outcome == ZSET_ADDED || change.outcome == ZSET_UPDATED) {
        uint64_t hash = member_hash(member);
        uint64_t old = change.outcome == ZSET_UPDATED ? element_hash(hash, change.old_score) : 0;
        database_note_write(database, key, element_hash(hash, change.new_score) - old);
    }
    return change;
}

bool sorted_set_remove(struct database *database, struct key *key, struct slice member)
{
    struct zset_context *zsets = &database->keyspace->zsets;
    size_t bytes = zsets->bytes;
    double score;
    bool removed = zset_remove(zsets, &key->zset, member.data, member.size, &score);
    database->zset_bytes += zsets->bytes - bytes;
    if (!removed)
        return false;
    database_note_write(database, key, -element_hash(member_hash(member), score));
    return true;
}

static uint64_t sum_of(const struct zset *set, struct zset_interval interval)
{
    uint64_t sum = 0;
    struct zset_cursor cursor = zset_walk(set, interval, false);
    for (struct zset_entry entry; zset_next(&cursor, &entry);)
        sum += element_hash(member_hash((struct slice){entry.member, entry.size}), entry.score);
    return sum;
}

void sorted_set_remove_interval(struct database *database, struct key *key,
                                struct zset_interval interval)
{
    if (interval.count == 0)
        return;
    if (interval.count == zset_size(&key->zset)) {
        database_remove(database, key);
        return;
    }
    database_note_write(database, key, -sum_of(&key->zset, interval));
    database->zset_bytes -= zset_memory(&key->zset);
    zset_remove_interval(&database->keyspace->zsets, &key->zset, interval);
    database->zset_bytes += zset_memory(&key->zset);
}

void sorted_set_store(struct database *database, struct slice name, struct zset set)
{
    struct key *key = database_find(database, name);
    if (key != NULL)
        database_remove(database, key);
    if (zset_size(&set) == 0)
        return;
    key = database_add(database, name, KEY_SORTED_SET);
    key->zset = set;
    database->zset_bytes += zset_memory(&set);
    database_note_write(database, key, sum_of(&set, (struct zset_interval){0, zset_size(&set)}));
}

void sorted_set_drop_if_empty(struct database *database, struct key *key)
{
    if (zset_size(&key->zset) == 0)
        database_remove(database, key);
}

static const char *encoding(const struct key *key)
{
    return zset_is_packed(&key->zset) ? "listpack" : "skiplist";
}

static size_t count(const struct key *key)
{
    return zset_size(&key->zset);
}

static size_t memory(const struct key *key)
{
    return zset_memory(&key->zset);
}

static void copy(struct database *database, struct key *key, const struct key *source)
{
    key->zset = zset_copy(&database->keyspace->zsets, &source->zset);
    database->zset_bytes += memory(key);
}

static void detach(struct database *database, struct key *key)
{
    database->zset_bytes -= memory(key);
    key->zset = zset_detach(&database->keyspace->zsets, &key->zset);
}

static void release(struct key *key)
{
    zset_free(key->zset);
}

/* Packed or not is each replica's own affair. */
static uint64_t form(const struct key *key)
{
    (void)key;
    return 0;
}

static uint64_t save(const struct key *key, struct element_sink *sink)
{
    uint64_t sum = 0;
    struct zset_interval all = {0, zset_size(&key->zset)};
    struct zset_cursor cursor = zset_walk(&key->zset, all, false);
    struct zset_entry entry;
    while (zset_next(&cursor, &entry)) {
        struct slice member = {entry.member, entry.size};
        struct buffer *out = sink->begin_element(sink);
        pack_bytes(out, member);
        /* A whole score ends in zero bytes, so reversed it makes a short varint. */
        pack_varint(out, __builtin_bswap64((union score){.value = entry.score}.bits));
        sum += element_hash(member_hash(member), entry.score);
    }
    return sum;
}

static void begin_load(struct value_loader *loader, uint64_t saved_form)
{
    (void)saved_form;
    loader->zset = zset_build_start(&loader->database->keyspace->zsets, ZSET_TIES_BY_MEMBER);
}

static bool load_element(struct value_loader *loader, struct unpacker *in)
{
    struct slice member = unpack_bytes(in);
    double score = (union score){.bits = __builtin_bswap64(unpack_varint(in))}.value;
    loader->sum += element_hash(member_hash(member), score);
    return !in->failed && zset_build_add(&loader->zset, member.data, member.size, score);
}

static bool end_load(struct value_loader *loader, struct key *key)
{
    bool built = zset_build_finish(&loader->zset, &key->zset);
    loader->database->zset_bytes += memory(key);
    return built;
}

static void cancel_load(struct value_loader *loader)
{
    zset_build_cancel(&loader->zset);
}

const struct value_type sorted_set_type = {
    .name = "zset",
    .encoding = encoding,
    .count = count,
    .memory = memory,
    .copy = copy,
    .detach = detach,
    .release = release,
    .form = form,
    .save = save,
    .begin_load = begin_load,
    .load_element = load_element,
    .end_load = end_load,
    .cancel_load = cancel_load,
};
