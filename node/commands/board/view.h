/* A sorted set as a leaderboard shows it, counting from the best member, whichever end of the set
 * that is. A place is a position in that order, from 0, and a rank is what a row shows, from 1.
 * Every search here takes O(log n), in every style. */
#pragma once

#include "node/commands/board/options.h"
#include "node/commands/zset/access.h"

/* A period of a board, a plain set or an absent key, for reading. */
struct board_view {
    const struct zset *set;
    struct board board;
    size_t size;
    bool with_data;
    const struct fields *data; /* NULL unless it is wanted and some member has any */
};

struct row {
    size_t place;
    size_t rank;
    struct zset_entry entry;
};

static inline bool view_has_fields(const struct board_view *view)
{
    return view->board.extras != NULL && view->board.extras->field_count != 0;
}

/* The members that the key holds itself, without their data. */
static inline struct board_view board_view_of(const struct key *key)
{
    const struct zset *set = zset_of(key);
    return (struct board_view){set, key != NULL ? key_board(key) : (struct board){0},
                               .size = zset_size(set)};
}

struct board_view board_view_at(const struct database *database, const struct key *key,
                                int64_t period, bool with_data);

/* What a call with read_options asks for. */
static inline struct board_view call_board_view(const struct call *call)
{
    const struct read_options *options = (const void *)&call->options;
    if ((options->given & (OPTION_PERIOD | OPTION_WITHDATA)) == 0)
        return board_view_of(call_key(call));
    return board_view_at(call->database, call_key(call), options->period,
                         (options->given & OPTION_WITHDATA) != 0);
}

/* Gives the row its ordinal rank. Returns false if the member is absent. */
bool board_view_find(const struct board_view *view, struct slice member, struct row *row);

size_t board_view_rank(const struct board_view *view, const struct row *row, enum rank_style style);

/* The rank of a row that comes straight after `previous`, at that position from 0. */
static inline size_t rank_after(const struct row *previous, const struct row *row, size_t position,
                                enum rank_style style)
{
    if (style != RANKS_ORDINAL && zset_compare_scores(&row->entry, &previous->entry) == 0)
        return previous->rank;
    return style == RANKS_DENSE ? previous->rank + 1 : position + 1;
}

size_t board_view_count_worse(const struct board_view *view, const struct row *row);

/* The caller adds `more` elements to the row. Nothing here is put on the meter, since only one node
 * makes the reply to a write. */
void reply_row(struct reply *reply, const struct board_view *view, const struct row *row,
               size_t more);

/* These two give an array of rows, as the whole reply of a read. */

void reply_rows(struct call *call, const struct board_view *view, const struct row *rows,
                size_t count);

/* Up to `count` rows from the place `first`. */
void reply_page(struct call *call, const struct board_view *view, size_t first, size_t count,
                enum rank_style style);
