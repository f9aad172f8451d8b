#include "node/commands/board/view.h"

#include <math.h>
#include <sys/param.h>

bool board_view_find(const struct board_view *view, struct slice member, struct row *row)
{
    size_t rank;
    row->entry = (struct zset_entry){member.data, member.size, 0};
    if (!zset_rank(view->set, member.data, member.size, &rank, &row->entry.score))
        return false;
    row->place = view->board.ascending ? rank : view->size - 1 - rank;
    return true;
}

static size_t count_beyond(const struct zset *set, double score, bool higher)
{
    struct zset_score_bound bound = {score, true};
    struct zset_range range = {.by = ZSET_BY_SCORE,
                               .score = {{-INFINITY, false}, {INFINITY, false}}};
    *(higher ? &range.score.min : &range.score.max) = bound;
    return zset_resolve(set, &range, NULL).count;
}

size_t board_view_count_worse(const struct board_view *view, double score)
{
    return count_beyond(view->set, score, view->board.ascending);
}

size_t board_view_rank(const struct board_view *view, const struct row *row, enum rank_style style)
{
    const struct zset *set = view->set;
    if (style == RANKS_ORDINAL || row->place == 0)
        return row->place + 1;
    if (style == RANKS_SHARED)
        return count_beyond(set, row->entry.score, !view->board.ascending) + 1;
    if (view->board.ascending)
        return zset_distinct_scores(set, row->place + 1);
    return zset_distinct_scores(set, view->size) -
           zset_distinct_scores(set, view->size - row->place) + 1;
}

void reply_row(struct reply *reply, size_t rank, const struct zset_entry *entry)
{
    reply_array(reply, 3);
    reply_integer(reply, (int64_t)rank);
    reply_entry(reply, entry, ENTRY_FLAT);
}

/* Only the first row's rank needs a search. */
void reply_page(struct reply *reply, const struct board_view *view, size_t first, size_t count,
                enum rank_style style)
{
    first = MIN(first, view->size);
    count = MIN(count, view->size - first);
    reply_array(reply, count);
    struct zset_interval interval = board_interval(view->board, view->size, first, count);
    struct zset_cursor cursor = zset_walk(view->set, interval, !view->board.ascending);
    size_t rank = 0;
    double score = 0;
    for (struct row row = {.place = first};
         reply_is_wanted(reply) && zset_next(&cursor, &row.entry); row.place++) {
        if (row.place == first)
            rank = board_view_rank(view, &row, style);
        else if (style == RANKS_ORDINAL || row.entry.score != score)
            rank = style == RANKS_DENSE ? rank + 1 : row.place + 1;
        score = row.entry.score;
        reply_row(reply, rank, &row.entry);
    }
}
