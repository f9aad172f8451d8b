/* The order of entries, and a key: a point in that order to search for. A search counts the
 * entries that come before the key, so one search serves for insertion and for every bound. */
#pragma once

#include "zset/zset.h"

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

static inline int member_compare(const struct zset_entry *a, const struct zset_entry *b)
{
    size_t common = a->size < b->size ? a->size : b->size;
    int order = common > 0 ? memcmp(a->member, b->member, common) : 0;
    return order != 0 ? order : (a->size > b->size) - (a->size < b->size);
}

/* memcmp() reads a whole vector, and so waits for a cache line that a short member is not in. */
static inline bool member_equal(const struct zset_entry *entry, const char *member, size_t size)
{
    if (entry->size == size && size >= 8 && size <= 16)
        return (memcmp(entry->member, member, 8) == 0) &
               (memcmp(entry->member + size - 8, member + size - 8, 8) == 0);
    return entry->size == size && (size == 0 || memcmp(entry->member, member, size) == 0);
}

/* Where a newly arrived entry belongs. This is all there is to arrival order: an entry is found
 * through its member and never through its key, so nothing needs to record when it came. */
static inline void key_for_arrival(struct key *key, const char *member, size_t size, double score,
                                   enum zset_ties ties)
{
    key->entry.member = member;
    key->entry.size = size;
    key->entry.score = score;
    key->side = ties == ZSET_TIES_BY_MEMBER      ? KEY_BEFORE_MEMBER
                : ties == ZSET_TIES_OLDEST_FIRST ? KEY_AFTER_SCORE
                                                 : KEY_BEFORE_SCORE;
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

static inline bool key_follows(const struct key *key, const struct zset_entry *entry)
{
    if (entry->score != key->entry.score)
        return entry->score < key->entry.score;
    return key_has_member(key) ? key_follows_member(key, entry) : key->side == KEY_AFTER_SCORE;
}
