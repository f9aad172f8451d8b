/* The scores of a board with FIELDS, as its set holds them. The entry's double is the nearest to
 * the first field, and its tiebreak (zset.h) has what that lost, if it can lose any, and then the
 * other fields. Those that run against the first are inverted, so the set's order is the board's.
 * Snapshots and the digest hold these bytes. */
#pragma once

#include "node/keyspace/key.h"

struct exact_score {
    int64_t fields[BOARD_MAX_FIELDS];
};

static inline bool key_has_fields(const struct key *key)
{
    return (key->entry.tag & KEY_IS_BOARD) != 0 && key_extras(key)->field_count != 0;
}

/* The tiebreak and the member together, which is how they are hashed and saved. */
static inline struct slice entry_text(const struct zset_entry *entry)
{
    return (struct slice){zset_tiebreak(entry), entry->tiebreak_size + entry->size};
}

/* Gives an entry with no member, whose tiebreak is at the start of `room`. */
struct zset_entry exact_encode(const struct board_extras *extras, const struct exact_score *score,
                               char room[ZSET_MAX_TIEBREAK]);

struct exact_score exact_decode(const struct board_extras *extras, const struct zset_entry *entry);

/* For an entry that has its entry_text() as its member: parts the two again. Returns false if
 * exact_encode() could not have made it. */
bool exact_split(const struct board_extras *extras, struct zset_entry *entry);
