#include "node/keyspace/keyspace.h"

#include <stdlib.h>
#include <xxhash.h>

#include "node/keyspace/value_type.h"

enum {
    PACKED_MAX_MEMBERS = 128,
    PACKED_MAX_MEMBER_SIZE = 64,

    /* Below this, freeing a value takes about as long as waking a thread to do it. */
    LARGE_VALUE_BYTES = 256 << 10,
};

/* Keys that nothing refers to any more, on their way to being freed off the loop. */
struct disposal {
    struct job job;
    struct key *key;
    size_t table_count;
    struct table tables[];
};

static size_t key_size(size_t name_size)
{
    size_t size = offsetof(struct key, entry.name) + name_size;
    return size > sizeof(struct key) ? size : sizeof(struct key);
}

static void free_key(struct key *key)
{
    value_type_of(key)->release(key);
    free(key);
}

static void free_entry(void *unused, struct table_entry *entry)
{
    (void)unused;
    free_key(CONTAINER_OF(entry, struct key, entry));
}

static void run_disposal(struct job *job)
{
    struct disposal *disposal = CONTAINER_OF(job, struct disposal, job);
    if (disposal->key != NULL)
        free_key(disposal->key);
    for (size_t i = 0; i < disposal->table_count; i++)
        table_clear(&disposal->tables[i], free_entry, NULL);
}

static void end_disposal(struct job *job)
{
    free(CONTAINER_OF(job, struct disposal, job));
}

static struct disposal *new_disposal(size_t table_count)
{
    struct disposal *disposal =
        must_calloc(1, sizeof *disposal + table_count * sizeof(struct table));
    disposal->job = (struct job){run_disposal, end_disposal};
    disposal->table_count = table_count;
    return disposal;
}

struct keyspace *keyspace_create(struct host *host)
{
    struct keyspace *keyspace = must_calloc(1, sizeof *keyspace);
    keyspace->host = host;
    keyspace->generation = 1;
    keyspace->zsets.seed = host->random(host);
    keyspace->zsets.packed_max_members = PACKED_MAX_MEMBERS;
    keyspace->zsets.packed_max_member_size = PACKED_MAX_MEMBER_SIZE;
    uint64_t seed = host->random(host);
    for (unsigned number = 0; number < DATABASE_COUNT; number++)
        keyspace->databases[number] = (struct database){keyspace, number, {.seed = seed}};
    return keyspace;
}

void keyspace_destroy(struct keyspace *keyspace)
{
    for (size_t i = 0; i < DATABASE_COUNT; i++)
        table_clear(&keyspace->databases[i].keys, free_entry, NULL);
    free(keyspace);
}

void keyspace_clear(struct keyspace *keyspace)
{
    struct disposal *disposal = new_disposal(DATABASE_COUNT);
    for (size_t i = 0; i < DATABASE_COUNT; i++) {
        struct table *keys = &keyspace->databases[i].keys;
        disposal->tables[i] = *keys;
        *keys = (struct table){.seed = keys->seed};
    }
    keyspace->digest = 0;
    keyspace->generation++;
    keyspace->key_bytes = 0;
    keyspace->zsets.bytes = 0;
    keyspace->host->start_job(keyspace->host, &disposal->job);
}

size_t keyspace_memory(const struct keyspace *keyspace)
{
    size_t bytes = keyspace->key_bytes + keyspace->zsets.bytes;
    for (size_t i = 0; i < DATABASE_COUNT; i++)
        bytes += keyspace->databases[i].keys.capacity * sizeof(void *);
    return bytes;
}

/* Odd, so that no change to a sum is multiplied away. */
static uint64_t key_weight(const struct database *database, const struct key *key)
{
    uint64_t seed = (uint64_t)database->number << 8 | key_type(key);
    return XXH3_64bits_withSeed(key->entry.name, key->entry.name_size, seed) | 1;
}

uint64_t database_key_digest(const struct database *database, const struct key *key, uint64_t sum)
{
    return key_weight(database, key) * (sum + 1); /* the 1 makes an empty key count */
}

void database_adjust_sum(struct database *database, struct key *key, uint64_t change)
{
    key->sum += change;
    database->keyspace->digest += key_weight(database, key) * change;
}

struct key *database_find(const struct database *database, struct slice name)
{
    return key_of(table_find(&database->keys, name, table_hash(&database->keys, name)));
}

struct key *database_add(struct database *database, struct slice name, enum key_type type)
{
    struct key *key = must_calloc(1, key_size(name.size));
    key->entry.name_size = (uint32_t)name.size;
    key->entry.tag = (uint8_t)type;
    memcpy(key->entry.name, name.data, name.size);
    table_insert(&database->keys, &key->entry);

    struct keyspace *keyspace = database->keyspace;
    keyspace->digest += database_key_digest(database, key, 0);
    keyspace->generation++;
    keyspace->key_bytes += key_size(name.size);
    return key;
}

void database_remove(struct database *database, struct key *key)
{
    struct keyspace *keyspace = database->keyspace;
    table_remove(&database->keys, &key->entry);
    keyspace->digest -= database_key_digest(database, key, key->sum);
    keyspace->generation++;
    keyspace->key_bytes -= key_size(key->entry.name_size);

    if (value_type_of(key)->detach(keyspace, key) < LARGE_VALUE_BYTES) {
        free_key(key);
        return;
    }
    struct disposal *disposal = new_disposal(0);
    disposal->key = key;
    keyspace->host->start_job(keyspace->host, &disposal->job);
}
