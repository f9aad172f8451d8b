/* A record is a format version and then whole items, each of which starts with its kind:
 *
 *     ITEM_KEY       database, type, board code, name, deadline, changed_at, form
 *     ITEM_ELEMENT   one element of the latest key, as its type packs it
 *     ITEM_REMOVAL   a bucket of removed_at that is in use, and its count
 *     ITEM_FLUSH     a database whose flushed_at is in use, and that count
 *     ITEM_END       log time, change_count, charged_bytes, the digest, the check
 *
 * So many small keys share a record, and a large one spreads over many. The check is a running hash
 * of the numbers that the digest does not cover. */
#include "node/keyspace/records.h"

#include <inttypes.h>
#include <stdlib.h>

#include "node/keyspace/digest.h"

enum {
    RECORD_VERSION = 1,
    RECORD_SIZE = 64 << 10,
};

enum item {
    ITEM_KEY = 1,
    ITEM_ELEMENT = 2,
    ITEM_END = 3,
    ITEM_REMOVAL = 4,
    ITEM_FLUSH = 5,
};

struct saver {
    struct element_sink sink;
    struct buffer record;
    record_consumer *consume;
    void *argument;
    const struct database *database;
    uint64_t digest;
    uint64_t check;
};

struct records_loader {
    struct keyspace *keyspace;
    struct key *key; /* whose value is being loaded, or NULL */
    uint64_t changed_at;
    struct value_loader value;
    bool ended;
    uint64_t saved_digest;
    uint64_t check;
};

static uint64_t extend_check(uint64_t check, uint64_t number)
{
    struct random mixer = {check ^ number};
    return random_next(&mixer);
}

static void pack_checked(struct saver *saver, uint64_t number)
{
    pack_varint(&saver->record, number);
    saver->check = extend_check(saver->check, number);
}

static uint64_t unpack_checked(struct records_loader *loader, struct unpacker *in)
{
    uint64_t number = unpack_varint(in);
    loader->check = extend_check(loader->check, number);
    return number;
}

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
    int64_t deadline = database_deadline(saver->database, key);
    struct buffer *out = begin_item(saver, ITEM_KEY);
    pack_varint(out, saver->database->number);
    pack_varint(out, key_type(key));
    pack_varint(out, board_code(key_board(key)));
    pack_bytes(out, table_entry_name(entry));
    pack_varint(out, (uint64_t)deadline);
    pack_checked(saver, key->changed_at);
    pack_checked(saver, value_type_of(key)->form(key));
    uint64_t sum = value_type_of(key)->save(key, &saver->sink) + deadline_hash(deadline);
    saver->digest += database_key_digest(saver->database, key, sum);
}

static void save_change(struct saver *saver, enum item item, size_t place, uint64_t change_count)
{
    if (change_count == 0)
        return;
    begin_item(saver, item);
    pack_checked(saver, place);
    pack_checked(saver, change_count);
}

bool records_save(const struct keyspace *keyspace, record_consumer *consume, void *argument,
                  struct error *error)
{
    struct saver saver = {.sink = {begin_element}, .consume = consume, .argument = argument};
    for (size_t i = 0; i < ALL_DATABASE_COUNT; i++) {
        saver.database = &keyspace->databases[i];
        table_visit(&saver.database->keys, save_key, &saver);
        save_change(&saver, ITEM_FLUSH, i, saver.database->flushed_at);
    }
    for (size_t i = 0; keyspace->removed_at != NULL && i < REMOVAL_BUCKETS; i++)
        save_change(&saver, ITEM_REMOVAL, i, keyspace->removed_at[i]);
    begin_item(&saver, ITEM_END);
    pack_checked(&saver, (uint64_t)keyspace->time_ms);
    pack_checked(&saver, keyspace->change_count);
    pack_checked(&saver, keyspace->charged_bytes);
    pack_word(&saver.record, keyspace->digest);
    pack_word(&saver.record, saver.check);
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
    bool loaded = value_type_of(key)->end_load(&loader->value, key);
    database_note_write(loader->value.database, key, loader->value.sum);
    key->changed_at = loader->changed_at;
    return loaded;
}

static bool begin_key(struct records_loader *loader, struct unpacker *in)
{
    uint64_t number = unpack_varint(in);
    uint64_t type = unpack_varint(in);
    uint64_t board = unpack_varint(in);
    struct slice name = unpack_bytes(in);
    uint64_t deadline = unpack_varint(in);
    loader->changed_at = unpack_checked(loader, in);
    uint64_t form = unpack_checked(loader, in);
    if (in->failed || number >= ALL_DATABASE_COUNT || type >= KEY_TYPE_COUNT ||
        !board_code_is_valid(board) || (board != 0 && type != KEY_SORTED_SET) ||
        deadline > INT64_MAX)
        return false;
    struct database *database = &loader->keyspace->databases[number];
    if (database_find_stored(database, name) != NULL ||
        (deadline != NO_DEADLINE && !database_has_room_for_deadline(database)))
        return false;
    loader->key =
        database_add_with(database, name, (enum key_type)type, board_of_code((uint32_t)board));
    database_set_deadline(database, loader->key, (int64_t)deadline);
    loader->value.database = database;
    loader->value.board = key_board(loader->key);
    loader->value.sum = 0;
    value_type_of(loader->key)->begin_load(&loader->value, form);
    return true;
}

static bool load_change(struct records_loader *loader, struct unpacker *in, enum item item)
{
    uint64_t place = unpack_checked(loader, in);
    uint64_t change_count = unpack_checked(loader, in);
    if (in->failed || place >= (item == ITEM_FLUSH ? ALL_DATABASE_COUNT : REMOVAL_BUCKETS))
        return false;
    if (item == ITEM_FLUSH)
        loader->keyspace->databases[place].flushed_at = change_count;
    else
        changes_set_bucket(loader->keyspace, place, change_count);
    return true;
}

/* The time comes last, so that no key is due while they load. */
static bool load_end(struct records_loader *loader, struct unpacker *in)
{
    loader->ended = true;
    uint64_t time_ms = unpack_checked(loader, in);
    uint64_t change_count = unpack_checked(loader, in);
    loader->keyspace->charged_bytes = unpack_checked(loader, in);
    loader->saved_digest = unpack_word(in);
    if (unpack_word(in) != loader->check || in->failed || time_ms > INT64_MAX)
        return false;
    loader->keyspace->time_ms = (int64_t)time_ms;
    loader->keyspace->change_count = change_count;
    return true;
}

static bool load_item(struct records_loader *loader, struct unpacker *in)
{
    switch (unpack_varint(in)) {
    case ITEM_KEY:
        return end_key(loader) && begin_key(loader, in);
    case ITEM_ELEMENT:
        return loader->key != NULL && value_type_of(loader->key)->load_element(&loader->value, in);
    case ITEM_REMOVAL:
        return load_change(loader, in, ITEM_REMOVAL);
    case ITEM_FLUSH:
        return load_change(loader, in, ITEM_FLUSH);
    case ITEM_END:
        return end_key(loader) && load_end(loader, in);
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
