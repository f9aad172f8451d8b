/* How sorted sets come into being, with the settings that they are given or that their names have.
 */
#pragma once

#include "node/keyspace/sorted_set.h"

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

/* Replaces whatever is at `name`, and its expiry, by a set that was built on the keyspace's context
 * after keyspace_admit(), and obeys sorted_set_settings_at(). A board keeps its closed periods.
 * Where there is no board, an empty set only removes the key. */
void sorted_set_store(struct database *database, struct slice name, struct zset set);
