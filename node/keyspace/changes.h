/* When keys last changed, for WATCH. A key that exists carries its own change_count. One that is
 * gone leaves its count in `removed_at`, in a bucket chosen by a fixed hash, so the memory is
 * bounded and replicas err alike. A flush of more keys than can be noted one by one leaves its
 * count in `flushed_at`, for every absent key of the database. */
#pragma once

#include "node/keyspace/database.h"

enum {
    REMOVAL_BUCKETS = 4096
};

/* Whether the key was written, created, removed or fell due after the keyspace had this
 * change_count. It misses nothing, and is exact for a key that exists. For an absent one it also
 * says yes if a key that shares its bucket (one of 4,096) was removed, if its database was flushed
 * of more than 1,024 keys, or if it was already due at that count but had yet to be removed. */
bool database_changed_since(const struct database *database, struct slice name,
                            uint64_t change_count);

/* Call these before the keys go. */
void changes_note_removal(struct database *database, const struct key *key);
void changes_note_flush(struct database *database);

/* `removed_at`, which this makes if need be. */
uint64_t *changes_buckets(struct keyspace *keyspace);
