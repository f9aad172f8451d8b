/* A sorted set as a leaderboard shows it, counting from the best member, whichever end of the set
 * that is. A place is a position in that order, from 0, and a rank is what a row shows, from 1.
 * Every search here takes O(log n), in every style. */
#pragma once

#include "node/commands/zset/access.h"

enum rank_style {
    RANKS_ORDINAL, /* 1 2 3 4 */
    RANKS_SHARED,  /* 1 2 2 4 */
    RANKS_DENSE,   /* 1 2 2 3 */
};

/* A board, a plain set or an absent key, for reading. */
struct board_view {
    const struct zset *set;
    struct board board;
    size_t size;
};

struct row {
    size_t place;
    struct zset_entry entry;
};

static inline struct board_view board_view_of(const struct key *key)
{
    const struct zset *set = zset_of(key);
    return (struct board_view){set, key != NULL ? key_board(key) : (struct board){0},
                               zset_size(set)};
}

/* Returns false if the member is absent. */
bool board_view_find(const struct board_view *view, struct slice member, struct row *row);

size_t board_view_rank(const struct board_view *view, const struct row *row, enum rank_style style);

size_t board_view_count_worse(const struct board_view *view, double score);

void reply_row(struct reply *reply, size_t rank, const struct zset_entry *entry);

/* Up to `count` rows from the place `first`. */
void reply_page(struct reply *reply, const struct board_view *view, size_t first, size_t count,
                enum rank_style style);
