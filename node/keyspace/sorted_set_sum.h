/* A sorted set's part in the digest: a hash for each element.
 *
 * Where ties are in order of arrival, the elements do not determine that order, so the sum also has
 * a hash for each link: two neighbours with the same score. The links spell out the whole order,
 * and a write changes only those beside it. */
#pragma once

#include <math.h>
#include <sys/param.h>

#include "node/keyspace/digest.h"
#include "node/keyspace/exact.h"

enum {
    /* Of each member in a link, so that a huge neighbour does not slow a write. */
    LINK_MAX_BYTES = 1024
};

union score {
    double value;
    uint64_t bits;
};

static inline uint64_t member_hash(struct slice member)
{
    return XXH3_64bits(member.data, member.size);
}

/* In two steps, so that a change of score hashes the member once. */
static inline uint64_t element_hash(uint64_t of_member, double score)
{
    struct random mixer = {of_member ^ (union score){.value = score}.bits};
    return random_next(&mixer);
}

static inline uint64_t entry_hash(const struct zset_entry *entry)
{
    return element_hash(member_hash(entry_text(entry)), entry->score);
}

static inline bool has_links(const struct zset *set)
{
    return zset_ties(set) != ZSET_TIES_BY_MEMBER;
}

/* What links know of a member, or 0 for none. */
static inline uint64_t link_end(const char *member, size_t size)
{
    return member != NULL ? (XXH3_64bits(member, MIN(size, LINK_MAX_BYTES)) + size) | 1 : 0;
}

static inline uint64_t link_hash(uint64_t below, uint64_t above)
{
    struct random mixer = {below * 3 + above};
    return below != 0 && above != 0 ? random_next(&mixer) : 0;
}

/* What the member's presence between those neighbours adds to the sum of the links. */
static inline uint64_t links_between(struct zset_neighbours tied, struct slice member)
{
    if (tied.below.member == NULL && tied.above.member == NULL)
        return 0;
    uint64_t below = link_end(tied.below.member, tied.below.size);
    uint64_t above = link_end(tied.above.member, tied.above.size);
    uint64_t own = link_end(member.data, member.size);
    return link_hash(below, own) + link_hash(own, above) - link_hash(below, above);
}

static inline uint64_t links_through(const struct zset *set, struct slice member)
{
    return has_links(set)
               ? links_between(zset_tied_neighbours(set, member.data, member.size), member)
               : 0;
}

/* The links among the ranks from `first` up to `end`, or to the last. */
static inline uint64_t links_among(const struct zset *set, size_t first, size_t end)
{
    if (!has_links(set))
        return 0;
    struct zset_interval interval = {first, MIN(end, zset_size(set)) - first};
    struct zset_cursor cursor = zset_walk(set, interval, false);
    uint64_t sum = 0, below = 0;
    struct zset_entry previous = {.score = NAN};
    for (struct zset_entry entry; zset_next(&cursor, &entry);) {
        uint64_t own = link_end(entry.member, entry.size);
        sum += zset_compare_scores(&entry, &previous) == 0 ? link_hash(below, own) : 0;
        below = own;
        previous = entry;
    }
    return sum;
}

static inline uint64_t all_links(const struct zset *set)
{
    return links_among(set, 0, SIZE_MAX);
}

static inline uint64_t sum_of(const struct zset *set, struct zset_interval interval)
{
    uint64_t sum = 0;
    struct zset_cursor cursor = zset_walk(set, interval, false);
    for (struct zset_entry entry; zset_next(&cursor, &entry);)
        sum += entry_hash(&entry);
    return sum;
}
