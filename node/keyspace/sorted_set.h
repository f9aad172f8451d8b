/* Changes to a key's sorted set, which also keep the digest. Read the set through zset.h. */
#pragma once

#include "node/keyspace/keyspace.h"

static inline struct slice entry_member(const struct zset_entry *entry)
{
    return (struct slice){entry->member, entry->size};
}

static inline struct zset_cursor walk_all(const struct zset *set)
{
    return zset_walk(set, (struct zset_interval){0, zset_size(set)}, false);
}

/* The settings under which a write to `name`, where `key` is or NULL, would store a whole set:
 * those of the board there, or else of the definition for that name. */
struct board sorted_set_settings_at(const struct database *database, struct slice name,
                                    const struct key *key);

struct key *sorted_set_open_slowly(struct database *database, struct slice name, struct key *key);

/* Call it before adding members at `name`, where `key` is or NULL, and add them to what it returns.
 * That is a new key by its definition, or the one that is there in its current period. */
static inline struct key *sorted_set_open(struct database *database, struct slice name,
                                          struct key *key)
{
    return key != NULL && !key_has_parts(key) ? key : sorted_set_open_slowly(database, name, key);
}

/* Makes an empty board at `name`, or a board of the plain set there, whose ties keep their order.
 * O(1), but O(n) for TIES FIRST, plus the members that the cap drops. */
void sorted_set_make_board(struct database *database, struct slice name, struct board board);

/* The last step of that, for a plain set that has just been moved to a board's key. */
void sorted_set_adopt_ties(struct database *database, struct key *key);

/* As zset_upsert(). A command that may have added members ends with sorted_set_apply_cap(). */
struct zset_change sorted_set_upsert(struct database *database, struct key *key,
                                     struct slice member, double score, unsigned flags);

/* Drops the worst members of a board that has more than its cap. */
void sorted_set_apply_cap(struct database *database, struct key *key);

/* Returns false if the member is absent. */
bool sorted_set_remove(struct database *database, struct key *key, struct slice member);

/* The whole set goes in O(1), and with it the key, unless it is a board. */
void sorted_set_remove_interval(struct database *database, struct key *key,
                                struct zset_interval interval);

/* Replaces whatever is at `name`, and its expiry, by a set that was built on the keyspace's context
 * after keyspace_admit(), and obeys sorted_set_settings_at(). A board keeps its closed periods.
 * Where there is no board, an empty set only removes the key. */
void sorted_set_store(struct database *database, struct slice name, struct zset set);

/* Ends a command that may have emptied the set: only a board stays when it is empty. */
void sorted_set_drop_if_empty(struct database *database, struct key *key);
