/* What the files of this folder share to keep the digest, the deadlines and the changes. */
#pragma once

#include "node/keyspace/keyspace.h"

enum {
    REMOVAL_BUCKETS = 4096
};

/* The key was written, and the sum of its hashes changed by this much, which may be 0. */
void database_note_write(struct database *database, struct key *key, uint64_t sum_change);

/* As database_add(), with settings, which only a sorted set may have. */
struct key *database_add_with(struct database *database, struct slice name, enum key_type type,
                              struct board board);

/* As database_rename(), with new settings. The name may equal the key's own, but not borrow it. */
struct key *database_move(struct database *database, struct key *key, struct slice name,
                          struct board board);

/* Leaves the key with a value of all zeros, in O(1). */
void database_empty_value(struct database *database, struct key *key);

void database_tell_observer(struct database *database, struct slice name);

/* What `key` adds to the digest if its hashes add up to `sum`. */
uint64_t database_key_digest(const struct database *database, const struct key *key, uint64_t sum);

/* Finds a key even if it is due. */
static inline struct key *database_find_stored(const struct database *database, struct slice name)
{
    return key_of(table_find(&database->keys, name, table_hash(&database->keys, name)));
}

static inline bool database_holds_due_keys(const struct database *database)
{
    return database->next_deadline <= database->keyspace->time_ms;
}

static inline bool database_key_is_due(const struct database *database, const struct key *key)
{
    return database_holds_due_keys(database) && (key->entry.tag & KEY_HAS_DEADLINE) != 0 &&
           database_deadline(database, key) <= database->keyspace->time_ms;
}

/* A deadline's part in its key's sum; 0 for NO_DEADLINE. */
uint64_t deadline_hash(int64_t deadline);

/* Brings `next_deadline` up to date, here and in the keyspace, after `deadlines` has changed. */
void deadlines_find_next(struct database *database);

/* Call these before the keys go. */
void changes_note_removal(struct database *database, const struct key *key);
void changes_note_flush(struct database *database);

void changes_set_bucket(struct keyspace *keyspace, size_t bucket, uint64_t change_count);
