/* A record is a format version and then whole items, each of which starts with its kind:
 *
 *     ITEM_KEY       database, type, name
 *     ITEM_ELEMENT   one element of the latest key, as its type packs it
 *     ITEM_END       the digest
 *
 * So many small keys share a record, and a large one spreads over many. */
#include "node/keyspace/records.h"

#include <inttypes.h>
#include <stdlib.h>

#include "node/keyspace/value_type.h"

enum {
    RECORD_VERSION = 1,
    RECORD_SIZE = 64 << 10,
};

enum item {
    ITEM_KEY = 1,
    ITEM_ELEMENT = 2,
    ITEM_END = 3,
};

struct saver {
    struct element_sink sink;
    struct buffer record;
    record_consumer *consume;
    void *argument;
    const struct database *database;
    uint64_t digest;
};

struct records_loader {
    struct keyspace *keyspace;
    struct database *database;
    struct key *key; /* whose value is being loaded, or NULL */
    struct value_loader value;
    bool ended;
    uint64_t saved_digest;
};

static struct buffer *begin_item(struct saver *saver, enum item item)
{
    if (saver->record.size >= RECORD_SIZE) {
        saver->consume(saver->argument, buffer_slice(&saver->record));
        saver->record.size = 0;
    }
    if (saver->record.size == 0)
        pack_varint(&saver->record, RECORD_VERSION);
    pack_varint(&saver->record, item);
    return &saver->record;
}

static struct buffer *begin_element(struct element_sink *sink)
{
    return begin_item(CONTAINER_OF(sink, struct saver, sink), ITEM_ELEMENT);
}

static void save_key(void *argument, struct table_entry *entry)
{
    struct saver *saver = argument;
    const struct key *key = CONTAINER_OF(entry, struct key, entry);
    struct buffer *out = begin_item(saver, ITEM_KEY);
    pack_varint(out, saver->database->number);
    pack_varint(out, key_type(key));
    pack_bytes(out, table_entry_name(entry));
    uint64_t sum = value_type_of(key)->save(key, &saver->sink);
    saver->digest += database_key_digest(saver->database, key, sum);
}

bool records_save(const struct keyspace *keyspace, record_consumer *consume, void *argument,
                  struct error *error)
{
    struct saver saver = {.sink = {begin_element}, .consume = consume, .argument = argument};
    for (size_t i = 0; i < DATABASE_COUNT; i++) {
        saver.database = &keyspace->databases[i];
        table_visit(&saver.database->keys, save_key, &saver);
    }
    pack_word(begin_item(&saver, ITEM_END), keyspace->digest);
    consume(argument, buffer_slice(&saver.record));
    buffer_release(&saver.record);

    if (saver.digest != keyspace->digest)
        return error_set(error, 0,
                         "the data in memory is damaged: its digest is %016" PRIx64
                         ", not %016" PRIx64 "; restart this node to rebuild it from disk",
                         saver.digest, keyspace->digest);
    return true;
}

struct records_loader *records_loader_create(struct keyspace *keyspace)
{
    struct records_loader *loader = must_calloc(1, sizeof *loader);
    loader->keyspace = keyspace;
    keyspace_clear(keyspace);
    return loader;
}

static bool end_key(struct records_loader *loader)
{
    struct key *key = loader->key;
    if (key == NULL)
        return true;
    loader->key = NULL;
    database_adjust_sum(loader->database, key, loader->value.sum);
    return value_type_of(key)->end_load(&loader->value, key);
}

static bool begin_key(struct records_loader *loader, struct unpacker *in)
{
    uint64_t number = unpack_varint(in);
    uint64_t type = unpack_varint(in);
    struct slice name = unpack_bytes(in);
    if (in->failed || number >= DATABASE_COUNT || type >= KEY_TYPE_COUNT)
        return false;
    loader->database = &loader->keyspace->databases[number];
    if (database_find(loader->database, name) != NULL)
        return false;
    loader->key = database_add(loader->database, name, (enum key_type)type);
    loader->value.sum = 0;
    value_type_of(loader->key)->begin_load(loader->keyspace, &loader->value);
    return true;
}

static bool load_item(struct records_loader *loader, struct unpacker *in)
{
    switch (unpack_varint(in)) {
    case ITEM_KEY:
        return end_key(loader) && begin_key(loader, in);
    case ITEM_ELEMENT:
        return loader->key != NULL && value_type_of(loader->key)->load_element(&loader->value, in);
    case ITEM_END:
        loader->ended = true;
        loader->saved_digest = unpack_word(in);
        return !in->failed && end_key(loader);
    default:
        return false;
    }
}

bool records_loader_add(struct records_loader *loader, struct slice record, struct error *error)
{
    struct unpacker in = unpacker_of(record);
    uint64_t version = unpack_varint(&in);
    if (version != RECORD_VERSION)
        return error_set(error, 0,
                         "its records have format %" PRIu64 ", and this rankd reads format %d; "
                         "use the release that wrote it",
                         version, RECORD_VERSION);
    while (in.left > 0) {
        size_t offset = record.size - in.left;
        if (loader->ended || !load_item(loader, &in))
            return error_set(error, 0, "a record has an invalid item at byte %zu", offset);
    }
    return true;
}

bool records_loader_finish(struct records_loader *loader, struct error *error)
{
    if (!loader->ended)
        return error_set(error, 0, "its last record is missing");
    if (loader->keyspace->digest != loader->saved_digest)
        return error_set(error, 0, "its data has the digest %016" PRIx64 ", not %016" PRIx64,
                         loader->keyspace->digest, loader->saved_digest);
    return true;
}

void records_loader_destroy(struct records_loader *loader)
{
    if (loader->key != NULL)
        value_type_of(loader->key)->cancel_load(&loader->value);
    free(loader);
}
