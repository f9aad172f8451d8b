#include "node/keyspace/changes.h"

#include <assert.h>
#include <xxhash.h>

#include "node/keyspace/deadlines.h"
#include "node/keyspace/owner.h"
#include "node/keyspace/undo.h"

enum {
    MAX_NOTED_PER_FLUSH = 1024
};

static size_t bucket_of(const struct database *database, struct slice name)
{
    return XXH3_64bits_withSeed(name.data, name.size, database->number) % REMOVAL_BUCKETS;
}

uint64_t *changes_buckets(struct keyspace *keyspace)
{
    if (keyspace->removed_at == NULL)
        keyspace->removed_at = must_calloc(REMOVAL_BUCKETS, sizeof *keyspace->removed_at);
    return keyspace->removed_at;
}

struct saved_bucket {
    uint64_t change_count;
    uint64_t bucket;
};

static void restore_bucket(struct database *database, struct key *key, const void *saved,
                           struct slice text)
{
    (void)key, (void)text;
    struct saved_bucket old;
    memcpy(&old, saved, sizeof old);
    changes_buckets(database->keyspace)[old.bucket] = old.change_count;
}

static void mark_removed(struct database *database, struct slice name)
{
    struct keyspace *keyspace = database->keyspace;
    if (database->number >= DATABASE_COUNT || keyspace->is_restoring)
        return;
    size_t bucket = bucket_of(database, name);
    struct saved_bucket old = {keyspace->removed_at != NULL ? keyspace->removed_at[bucket] : 0,
                               bucket};
    if (keyspace->undo.is_open && old.change_count <= keyspace->undo.change_count)
        undo_add(database,
                 (struct undo_record){restore_bucket, NULL, true, &old, .saved_size = sizeof old});
    changes_buckets(keyspace)[bucket] = keyspace->change_count;
}

static void mark_entry(void *database, struct table_entry *entry)
{
    keyspace_spend_on(((struct database *)database)->keyspace, 1, table_entry_name(entry).size);
    mark_removed(database, table_entry_name(entry));
}

void changes_note_removal(struct database *database, const struct key *key)
{
    database->keyspace->change_count++;
    mark_removed(database, key_name(key));
}

void changes_note_flush(struct database *database)
{
    database->keyspace->change_count++;
    if (database->keys.size <= MAX_NOTED_PER_FLUSH)
        table_visit(&database->keys, mark_entry, database);
    else
        database->flushed_at = database->keyspace->change_count;
}

bool database_changed_since(const struct database *database, struct slice name,
                            uint64_t change_count)
{
    assert(database->number < DATABASE_COUNT);
    const struct key *key = database_find_stored(database, name);
    if (key != NULL)
        return key->changed_at > change_count || database_key_is_due(database, key) ||
               owner_hooks.is_overdue(database, key, database->keyspace->time_ms);
    const uint64_t *removed_at = database->keyspace->removed_at;
    return database->flushed_at > change_count ||
           (removed_at != NULL && removed_at[bucket_of(database, name)] > change_count);
}
