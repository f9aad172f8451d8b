/* The order of entries, and a key: a point in that order to search for. A search counts the
 * entries that come before the key, so one search serves for insertion and for every bound.
 *
 * No tiebreak is a prefix of another, so one comparison of tiebreak and member together orders
 * entries with the same double. To a search, and in a key, those bytes are simply the member. */
#pragma once

#include "zset/zset.h"

#include <endian.h>
#include <string.h>

struct key {
    struct zset_entry entry;
    enum {
        KEY_BEFORE_SCORE, /* before every entry with the score; the member is ignored */
        KEY_AFTER_SCORE,
        KEY_BEFORE_MEMBER, /* just before the entry itself */
        KEY_AFTER_MEMBER,
    } side;
};

/* Eight bytes, as a number that sorts as they do. */
static inline uint64_t word_at(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return be64toh(word);
}

/* memcmp() reads a whole vector, and so waits for a cache line that a short member is not in. */
static inline int bytes_compare(const char *a, const char *b, size_t size)
{
    if (size < 8 || size > 16)
        return size > 0 ? memcmp(a, b, size) : 0;
    unsigned __int128 first = (unsigned __int128)word_at(a) << 64 | word_at(a + size - 8);
    unsigned __int128 second = (unsigned __int128)word_at(b) << 64 | word_at(b + size - 8);
    return (first > second) - (first < second);
}

static inline int member_compare(const struct zset_entry *a, const struct zset_entry *b)
{
    int order = bytes_compare(a->member, b->member, a->size < b->size ? a->size : b->size);
    return order != 0 ? order : (a->size > b->size) - (a->size < b->size);
}

static inline bool member_equal(const struct zset_entry *entry, const char *member, size_t size)
{
    return entry->size == size && bytes_compare(entry->member, member, size) == 0;
}

/* Where a newly arrived entry belongs. This is all there is to arrival order: an entry is found
 * through its member and never through its key, so nothing needs to record when it came. */
static inline void key_for_arrival(struct key *key, const char *member, size_t size, double score,
                                   enum zset_ties ties)
{
    key->entry.member = member;
    key->entry.size = size;
    key->entry.tiebreak_size = 0;
    key->entry.score = score;
    key->side = ties == ZSET_TIES_BY_MEMBER      ? KEY_BEFORE_MEMBER
                : ties == ZSET_TIES_OLDEST_FIRST ? KEY_AFTER_SCORE
                                                 : KEY_BEFORE_SCORE;
}

/* The entry as a search sees it. */
static inline struct zset_entry entry_joined(const struct zset_entry *entry)
{
    return (struct zset_entry){zset_tiebreak(entry), entry->size + entry->tiebreak_size, 0,
                               entry->score};
}

/* The point before or after all entries with the whole score of `entry`. The one after is just
 * before the next possible tiebreak, which is made in `room`. */
static inline void key_for_score(struct key *key, const struct zset_entry *entry, bool after,
                                 char room[ZSET_MAX_TIEBREAK])
{
    const char *tiebreak = zset_tiebreak(entry);
    uint32_t size = entry->tiebreak_size;
    while (after && size > 0 && (uint8_t)tiebreak[size - 1] == UINT8_MAX)
        size--;
    *key = (struct key){{tiebreak, size, 0, entry->score}, KEY_BEFORE_MEMBER};
    if (size == 0) {
        key->side = after ? KEY_AFTER_SCORE : KEY_BEFORE_SCORE;
    } else if (after) {
        key->entry.member = memcpy(room, tiebreak, size);
        ((uint8_t *)room)[size - 1]++;
    }
}

/* As key_for_arrival, for an entry that may have a tiebreak. */
static inline void key_for_entry(struct key *key, const struct zset_entry *entry,
                                 enum zset_ties ties, char room[ZSET_MAX_TIEBREAK])
{
    if (ties == ZSET_TIES_BY_MEMBER)
        *key = (struct key){entry_joined(entry), KEY_BEFORE_MEMBER};
    else
        key_for_score(key, entry, ties == ZSET_TIES_OLDEST_FIRST, room);
}

static inline bool key_has_member(const struct key *key)
{
    return key->side >= KEY_BEFORE_MEMBER;
}

/* Compares members only, for a key that has one. */
static inline bool key_follows_member(const struct key *key, const struct zset_entry *entry)
{
    return member_compare(entry, &key->entry) < (key->side == KEY_AFTER_MEMBER ? 1 : 0);
}
