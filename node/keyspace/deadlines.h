/* When keys expire. A key is due once the log time has reached its deadline. From then on it is
 * absent to commands, though it stays in memory, in the digest and in snapshots until
 * keyspace_advance() removes it. */
#pragma once

#include "node/keyspace/database.h"

/* Whether the key exists now and at that time would be gone or overdue (alarms.h). */
bool database_is_due(const struct database *database, struct slice name, int64_t time_ms);

/* In Unix milliseconds, or NO_DEADLINE. O(1). */
int64_t database_deadline(const struct database *database, const struct key *key);

/* Takes a time after the log time, or NO_DEADLINE. O(log n). Giving a key its first deadline needs
 * room: a database holds ZSET_MAX_SIZE of them. */
void database_set_deadline(struct database *database, struct key *key, int64_t deadline);
bool database_has_room_for_deadline(const struct database *database);

/* For zset_prefetch(), before the key is given that deadline or, with NO_DEADLINE, asked for it. */
struct zset_hint database_deadline_hint(const struct database *database, struct slice name,
                                        int64_t deadline);

/* How many of the keys have a deadline. O(log n). */
size_t database_deadline_count(const struct database *database);

/* How many are due but have yet to be removed. O(log n). */
size_t database_due_count(const struct database *database);

static inline bool database_holds_due_keys(const struct database *database)
{
    return database->next_deadline <= database->keyspace->time_ms;
}

static inline bool database_key_is_due(const struct database *database, const struct key *key)
{
    return database_holds_due_keys(database) && (key->entry.tag & KEY_HAS_DEADLINE) != 0 &&
           database_deadline(database, key) <= database->keyspace->time_ms;
}

/* The key with the earliest deadline of all, and its database, or NULL if none has one. */
struct key *deadlines_first_key(struct keyspace *keyspace, struct database **database);

/* Brings `next_deadline` up to date, here and in the keyspace, after `deadlines` has changed. */
void deadlines_find_next(struct database *database);
