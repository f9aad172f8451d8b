/* Keys coming and going, and the digest and memory totals that follow them. */
#include "node/keyspace/keyspace.h"

#include <stdlib.h>

#include "node/keyspace/digest.h"
#include "node/keyspace/disposer.h"

enum {
    PACKED_MAX_MEMBERS = 128,
    PACKED_MAX_MEMBER_SIZE = 64,

    /* Below this, freeing a value takes about as long as waking a thread to do it. */
    LARGE_VALUE_BYTES = 256 << 10,
};

/* The work of one keyspace_advance(), about a millisecond's. A key costs one unit, and more for
 * freeing its elements. Bytes would be the better measure, but replicas disagree on them. */
enum {
    ADVANCE_BUDGET = 2048,
    ELEMENTS_PER_UNIT = 32,
};

static size_t size_for(size_t name_size, struct board board)
{
    size_t size =
        offsetof(struct key, entry.name) + name_size + (board.created ? sizeof(uint32_t) : 0);
    return size > sizeof(struct key) ? size : sizeof(struct key);
}

static size_t key_size(const struct key *key)
{
    return size_for(key->entry.name_size, key_board(key));
}

size_t key_memory(const struct key *key)
{
    return key_size(key) + value_type_of(key)->memory(key);
}

struct keyspace *keyspace_create(struct host *host)
{
    struct keyspace *keyspace = must_calloc(1, sizeof *keyspace);
    keyspace->disposer = disposer_create(host);
    keyspace->generation = 1;
    keyspace->next_deadline = INT64_MAX;
    keyspace->zsets.seed = host->random(host);
    keyspace->zsets.packed_max_members = PACKED_MAX_MEMBERS;
    keyspace->zsets.packed_max_member_size = PACKED_MAX_MEMBER_SIZE;
    uint64_t seed = host->random(host);
    for (unsigned number = 0; number < ALL_DATABASE_COUNT; number++)
        keyspace->databases[number] = (struct database){
            .keyspace = keyspace,
            .number = number,
            .keys = {.seed = seed},
            .next_deadline = INT64_MAX,
        };
    return keyspace;
}

static size_t database_memory(const struct database *database)
{
    return database->zset_bytes + database->other_bytes + table_memory(&database->keys);
}

void keyspace_destroy(struct keyspace *keyspace)
{
    for (size_t i = 0; i < ALL_DATABASE_COUNT; i++) {
        const struct database *database = &keyspace->databases[i];
        garbage_free((struct garbage){.keys = database->keys, .deadlines = database->deadlines});
    }
    disposer_destroy(keyspace->disposer);
    free(keyspace->removed_at);
    free(keyspace);
}

void database_flush(struct database *database)
{
    if (database->keys.size == 0)
        return;
    struct keyspace *keyspace = database->keyspace;
    changes_note_flush(database);
    disposer_add(keyspace->disposer,
                 (struct garbage){.keys = database->keys, .deadlines = database->deadlines},
                 database_memory(database));
    keyspace->digest -= database->digest;
    keyspace->zsets.bytes -= database->zset_bytes;
    keyspace->generation++;
    database->keys = (struct table){.seed = database->keys.seed};
    database->deadlines = (struct zset){0};
    database->digest = 0;
    database->zset_bytes = 0;
    database->other_bytes = 0;
    deadlines_find_next(database);
}

void keyspace_clear(struct keyspace *keyspace)
{
    for (size_t i = 0; i < ALL_DATABASE_COUNT; i++) {
        database_flush(&keyspace->databases[i]);
        keyspace->databases[i].flushed_at = 0;
    }
    free(keyspace->removed_at);
    keyspace->removed_at = NULL;
    keyspace->change_count = 0;
    keyspace->charged_bytes = 0;
    keyspace->time_ms = 0;
}

size_t keyspace_memory(const struct keyspace *keyspace)
{
    size_t bytes = keyspace->zsets.bytes;
    for (size_t i = 0; i < ALL_DATABASE_COUNT; i++)
        bytes += keyspace->databases[i].other_bytes + table_memory(&keyspace->databases[i].keys);
    return bytes;
}

size_t keyspace_garbage(const struct keyspace *keyspace)
{
    return disposer_bytes(keyspace->disposer);
}

void keyspace_advance(struct keyspace *keyspace, int64_t time_ms)
{
    if (time_ms > keyspace->time_ms)
        keyspace->time_ms = time_ms;
    for (size_t work = 0; work < ADVANCE_BUDGET && keyspace->next_deadline <= keyspace->time_ms;) {
        struct database *database;
        struct key *key = deadlines_first_key(keyspace, &database);
        if (key == NULL)
            return; /* the time is INT64_MAX */
        work += 1 + key_count(key) / ELEMENTS_PER_UNIT;
        database_remove(database, key);
    }
}

size_t database_size(const struct database *database)
{
    return database->keys.size - database_due_count(database);
}

struct key *database_find_hashed(const struct database *database, struct slice name, uint64_t hash)
{
    struct key *key = key_of(table_find(&database->keys, name, hash));
    return key != NULL && !database_key_is_due(database, key) ? key : NULL;
}

struct key *database_find(const struct database *database, struct slice name)
{
    return database_find_hashed(database, name, table_hash(&database->keys, name));
}

struct key_walk {
    const struct database *database;
    key_visitor *visit;
    void *argument;
};

static void visit_unless_due(void *argument, struct table_entry *entry)
{
    const struct key_walk *walk = argument;
    const struct key *key = CONTAINER_OF(entry, struct key, entry);
    if (!database_key_is_due(walk->database, key))
        walk->visit(walk->argument, key);
}

uint64_t database_scan(const struct database *database, uint64_t cursor, size_t count,
                       key_visitor *visit, void *argument)
{
    return table_scan_some(&database->keys, cursor, count, visit_unless_due,
                           &(struct key_walk){database, visit, argument});
}

void database_tell_observer(struct database *database, struct slice name)
{
    struct keyspace_observer *observer = database->keyspace->observer;
    if (observer != NULL)
        observer->key_added(observer, database, name);
}

static struct key *key_create(struct slice name, enum key_type type, struct board board)
{
    struct key *key = must_calloc(1, size_for(name.size, board));
    key->entry.name_size = (uint32_t)name.size;
    key->entry.tag = (uint8_t)type;
    memcpy(key->entry.name, name.data, name.size);
    if (board.created) {
        uint32_t code = board_code(board);
        key->entry.tag |= KEY_IS_BOARD;
        memcpy(key->entry.name + name.size, &code, sizeof code);
        zset_set_ties(&key->zset, board_ties(board));
    }
    return key;
}

struct key *database_add_with(struct database *database, struct slice name, enum key_type type,
                              struct board board)
{
    struct key *due =
        database_holds_due_keys(database) ? database_find_stored(database, name) : NULL;
    if (due != NULL)
        database_remove(database, due);

    struct keyspace *keyspace = database->keyspace;
    struct key *key = key_create(name, type, board);
    key->changed_at = ++keyspace->change_count;
    table_insert(&database->keys, &key->entry);
    database_add_to_digest(database, database_key_digest(database, key, 0));
    database->other_bytes += key_size(key);
    keyspace->generation++;
    database_tell_observer(database, name);
    return key;
}

struct key *database_add(struct database *database, struct slice name, enum key_type type)
{
    return database_add_with(database, name, type, (struct board){0});
}

/* Takes the key out of the database, and leaves its value on the memory totals. */
static void unlink_key(struct database *database, struct key *key)
{
    database_set_deadline(database, key, NO_DEADLINE);
    changes_note_removal(database, key);
    table_remove(&database->keys, &key->entry);
    database_add_to_digest(database, -database_key_digest(database, key, key->sum));
    database->other_bytes -= key_size(key);
    database->keyspace->generation++;
}

static size_t *total_for(struct database *database, const struct key *key)
{
    return value_type_of(key)->is_zset ? &database->zset_bytes : &database->other_bytes;
}

/* Frees a key that is in no table, and takes its value off the memory totals. */
static void dispose(struct database *database, struct key *key)
{
    size_t bytes = value_type_of(key)->memory(key);
    *total_for(database, key) -= bytes;
    if (value_type_of(key)->detach != NULL)
        value_type_of(key)->detach(database->keyspace, key);
    if (bytes >= LARGE_VALUE_BYTES)
        disposer_add(database->keyspace->disposer, (struct garbage){.key = key}, bytes);
    else
        key_free(key);
}

void database_remove(struct database *database, struct key *key)
{
    unlink_key(database, key);
    dispose(database, key);
}

/* Of whichever type. */
static void move_value(struct key *to, struct key *from)
{
    memcpy(to, from, offsetof(struct key, sum));
    memset(from, 0, offsetof(struct key, sum));
}

void database_empty_value(struct database *database, struct key *key)
{
    struct key *carrier = key_create(slice_of(""), key_type(key), (struct board){0});
    move_value(carrier, key);
    dispose(database, carrier);
    database_note_write(database, key, deadline_hash(database_deadline(database, key)) - key->sum);
}

struct key *database_move(struct database *database, struct key *key, struct database *target,
                          struct slice name, struct board board)
{
    int64_t deadline = database_deadline(database, key);
    unlink_key(database, key);
    struct key *moved = database_add_with(target, name, key_type(key), board);
    move_value(moved, key);
    *total_for(database, moved) -= value_type_of(moved)->memory(moved);
    *total_for(target, moved) += value_type_of(moved)->memory(moved);
    database_note_write(target, moved, key->sum);
    database_set_deadline(target, moved, deadline);
    free(key);
    return moved;
}

void database_copy(const struct database *database, const struct key *key, struct database *target,
                   struct slice name)
{
    int64_t deadline = database_deadline(database, key);
    struct key *copy = database_add_with(target, name, key_type(key), key_board(key));
    value_type_of(key)->copy(target->keyspace, copy, key);
    *total_for(target, copy) += value_type_of(copy)->memory(copy);
    database_note_write(target, copy, key->sum - deadline_hash(deadline));
    database_set_deadline(target, copy, deadline);
}
