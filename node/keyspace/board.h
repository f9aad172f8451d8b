/* The settings that make a sorted set a leaderboard. They belong to its key, which outlasts the
 * board's being empty. */
#pragma once

#include "node/keyspace/pack.h"
#include "zset/zset.h"

enum {
    BOARD_MAX_FIELDS = 4
};

#define BOARD_HAS_EXTRAS (UINT32_C(1) << 31)

/* What few keys need, and so others do not store. All zeros is the default. Snapshots and the
 * digest hold the words in this order. */
struct __attribute__((packed, may_alias)) board_extras {
    int64_t field_count;      /* of a score, or 0 if that is a double */
    int64_t ascending_fields; /* a bit for each, from the lowest */
    int64_t window_ms;
    int64_t every_ms; /* at most one of these two is set; see schedule.h */
    int64_t every_months;
    int64_t from_ms;
    int64_t keep_below; /* fewer closed periods than this are kept, or all if it is 0 */

    /* The rest are not settings, but the key's own. */
    int64_t id;     /* names its parts (parts.h), or 0 in a part or a definition */
    int64_t period; /* its number, from 1 */
    int64_t start_ms;
    int64_t end_ms; /* or 0 if none is set */
};

/* All zeros is a plain sorted set, which ranks as a board with the default settings does. */
struct board {
    bool created; /* by LB.CREATE or a definition */
    bool ascending;
    bool ties_first;
    uint32_t cap;                      /* up to ZSET_MAX_SIZE, or 0 for none */
    const struct board_extras *extras; /* borrowed, or NULL; a plain set with parts has them too */
};

/* The settings as one number, which is 0 for a plain set. Snapshots and the digest hold it. */
static inline uint32_t board_code(struct board board)
{
    return (board.extras != NULL ? BOARD_HAS_EXTRAS : 0) | board.cap << 3 | board.ties_first << 2 |
           board.ascending << 1 | board.created;
}

/* `extras` counts only if the code says so. */
static inline struct board board_of_code(uint32_t code, const void *extras)
{
    return (struct board){code & 1, code >> 1 & 1, code >> 2 & 1, (code & ~BOARD_HAS_EXTRAS) >> 3,
                          (code & BOARD_HAS_EXTRAS) != 0 ? extras : NULL};
}

/* Never NULL: a board without extras has the defaults, and is in its first period. */
static inline const struct board_extras *board_extras(struct board board)
{
    static const struct board_extras defaults = {.period = 1};
    return board.extras != NULL ? board.extras : &defaults;
}

bool board_settings_are_equal(struct board first, struct board second);

/* As a snapshot holds them. The second puts any extras in `extras`, and fails `in` if they are bad.
 */
void pack_board(struct buffer *out, struct board board);
struct board unpack_board(struct unpacker *in, struct board_extras *extras);

/* A set always runs from the lowest score up, so a descending board has its best at the end. */
static inline enum zset_ties board_ties(struct board board)
{
    if (!board.ties_first)
        return ZSET_TIES_BY_MEMBER;
    return board.ascending ? ZSET_TIES_OLDEST_FIRST : ZSET_TIES_NEWEST_FIRST;
}

/* The ranks, in a set of `size`, of the `count` members that come after the `skipped` best. */
static inline struct zset_interval board_interval(struct board board, size_t size, size_t skipped,
                                                  size_t count)
{
    return (struct zset_interval){board.ascending ? skipped : size - skipped - count, count};
}

/* How many of `size` members the cap lets stay. */
static inline size_t board_kept(struct board board, size_t size)
{
    return board.cap != 0 && board.cap < size ? board.cap : size;
}
