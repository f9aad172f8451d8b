/* The settings that make a sorted set a leaderboard. They belong to its key, which outlasts the
 * board's being empty. */
#pragma once

#include "zset/zset.h"

/* All zeros is a plain sorted set, which ranks as a board with the default settings does. */
struct board {
    bool created; /* by LB.CREATE */
    bool ascending;
    bool ties_first;
    uint32_t cap; /* up to ZSET_MAX_SIZE, or 0 for none */
};

/* The settings as one number, which is 0 for a plain set. Snapshots and the digest hold it. */
static inline uint32_t board_code(struct board board)
{
    return board.cap << 3 | board.ties_first << 2 | board.ascending << 1 | board.created;
}

static inline struct board board_of_code(uint32_t code)
{
    return (struct board){code & 1, code >> 1 & 1, code >> 2 & 1, code >> 3};
}

static inline bool board_code_is_valid(uint64_t code)
{
    return code == 0 || ((code & 1) != 0 && code >> 3 <= ZSET_MAX_SIZE);
}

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
