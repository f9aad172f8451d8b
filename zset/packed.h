/* The packed form of a set: a list that is searched from the front.
 *
 * A set of one short member with no tiebreak, the commonest kind, allocates nothing. It is a
 * *single*, and lies in the handle: its score in as many bytes as the member leaves, and then the
 * member.
 *
 * Any other is one block. It keeps a long member apart, as a leaf does, with a few bytes of its
 * hash beside the pointer, so that a search reads only the member that it finds. */
#pragma once

#include "zset/block.h"
#include "zset/heap.h"

static inline bool packed_is_single(const struct zset *set)
{
    return set->single_score_size > 0;
}

static inline struct zset_entry packed_single(const struct zset *set)
{
    unsigned width = set->single_score_size;
    struct zset_entry entry = {(const char *)set->single + width, sizeof set->single - width, 0, 0};
    if (width >= sizeof(double))
        memcpy(&entry.score, set->single, sizeof(double));
    else
        entry.score = (double)(code_on_top(set->single, 64 - 8 * width) >> (64 - 8 * width));
    return entry;
}

static inline unsigned packed_count(const struct zset *set)
{
    return packed_is_single(set) ? 1 : set->block.count;
}

static inline size_t packed_memory(const struct zset *set)
{
    return packed_is_single(set) ? 0 : heap_cost(set->block.capacity) + set->long_bytes;
}

static inline struct zset_entry packed_entry(const struct zset *set, unsigned position)
{
    return packed_is_single(set) ? packed_single(set) : block_entry(&set->block, position);
}

static inline double packed_score(const struct zset *set, unsigned position)
{
    return packed_is_single(set) ? packed_single(set).score : block_score(&set->block, position);
}

/* How many entries come before `key`. */
static inline unsigned packed_search(const struct zset *set, const struct key *key)
{
    if (!packed_is_single(set))
        return block_search(&set->block, key);
    struct zset_entry entry = packed_single(set);
    if (entry.score != key->entry.score)
        return entry.score < key->entry.score;
    return key_has_member(key) ? key_follows_member(key, &entry) : key->side == KEY_AFTER_SCORE;
}

/* The position of `member`, or -1. */
int packed_find(const struct zset *set, const char *member, size_t size);

/* Whether the set can stay packed with one more entry. */
bool packed_has_room(const struct zset_context *context, const struct zset *set,
                     const struct zset_entry *entry);

/* These add the change in packed_memory to `*bytes`. */
void packed_insert(const struct zset_context *context, struct zset *set, unsigned position,
                   const struct zset_entry *entry, size_t *bytes);
void packed_erase(struct zset *set, unsigned position, unsigned count, size_t *bytes);

/* Moves the entry at `position` to `key`, which has its member. For no tiebreaks. */
void packed_move(struct zset *set, unsigned position, const struct key *key, size_t *bytes);

struct zset packed_copy(const struct zset *set, size_t *bytes);
void packed_free(struct zset *set);
