#include "zset/tests/model.h"

#include <math.h>
#include <string.h>

static int compare(const struct zset_entry *entry, const char *member, size_t size)
{
    for (size_t i = 0; i < entry->size && i < size; i++)
        if (entry->member[i] != member[i])
            return (unsigned char)entry->member[i] - (unsigned char)member[i];
    return (int)entry->size - (int)size;
}

static int compare_scores(const struct zset_entry *a, const struct zset_entry *b)
{
    if (a->score != b->score)
        return a->score < b->score ? -1 : 1;
    struct zset_entry tiebreak = {.member = zset_tiebreak(a), .size = a->tiebreak_size};
    return compare(&tiebreak, zset_tiebreak(b), b->tiebreak_size);
}

size_t model_rank(const struct model *model, const struct zset_entry *entry)
{
    size_t rank = 0;
    while (rank < model->size &&
           (model->entries[rank].size != entry->size ||
            memcmp(model->entries[rank].member, entry->member, entry->size) != 0))
        rank++;
    return rank;
}

void model_remove(struct model *model, struct zset_interval interval)
{
    struct zset_entry *first = model->entries + interval.first;
    model->size -= interval.count;
    memmove(first, first + interval.count, (model->size - interval.first) * sizeof *first);
}

static bool stays_before(const struct model *model, const struct zset_entry *old,
                         const struct zset_entry *new)
{
    if (compare_scores(old, new) != 0)
        return compare_scores(old, new) < 0;
    if (model->ties == ZSET_TIES_BY_MEMBER)
        return compare(old, new->member, new->size) < 0;
    return model->ties == ZSET_TIES_OLDEST_FIRST;
}

static void insert(struct model *model, struct zset_entry entry)
{
    size_t rank = 0;
    while (rank < model->size && stays_before(model, &model->entries[rank], &entry))
        rank++;
    struct zset_entry *place = model->entries + rank;
    memmove(place + 1, place, (model->size++ - rank) * sizeof entry);
    *place = entry;
}

void model_put(struct model *model, struct zset_entry entry)
{
    size_t rank = model_rank(model, &entry);
    model_remove(model, (struct zset_interval){rank, rank < model->size});
    insert(model, entry);
}

struct zset_change model_upsert(struct model *model, struct zset_entry entry, unsigned flags)
{
    size_t rank = model_rank(model, &entry);
    bool absent = rank == model->size;
    double old = absent ? NAN : model->entries[rank].score;
    if (!absent && (flags & ZSET_INCR))
        entry.score += old;
    if (entry.score == 0)
        entry.score = 0;

    struct zset_change change = {ZSET_SKIPPED, old, old};
    if ((absent && (flags & ZSET_XX)) || (!absent && (flags & ZSET_NX)))
        return change;
    if (isnan(entry.score))
        return (struct zset_change){ZSET_NAN, old, old};
    if (!absent) {
        if (((flags & ZSET_GT) && !(entry.score > old)) ||
            ((flags & ZSET_LT) && !(entry.score < old)))
            return change;
        if (entry.score == old)
            return (struct zset_change){ZSET_UNCHANGED, old, old};
        model_remove(model, (struct zset_interval){rank, 1});
    }
    insert(model, entry);
    return (struct zset_change){absent ? ZSET_ADDED : ZSET_UPDATED, old, entry.score};
}

/* `side` is 1 for a lower bound and -1 for an upper. */
static bool member_within(const struct zset_entry *entry, struct zset_member_bound bound, int side)
{
    if (bound.kind == ZSET_LOWEST || bound.kind == ZSET_HIGHEST)
        return (bound.kind == ZSET_LOWEST) == (side > 0);
    int order = side * compare(entry, bound.member, bound.size);
    return order > 0 || (order == 0 && bound.kind == ZSET_INCLUSIVE);
}

static bool score_within(double score, struct zset_score_bound bound, int side)
{
    return side * score > side * bound.score || (score == bound.score && !bound.exclusive);
}

static bool selects(const struct model *model, const struct zset_range *range, int64_t step,
                    const struct zset_entry *entry)
{
    if (range->by == ZSET_BY_SCORE)
        return score_within(entry->score, range->score.min, 1) &&
               score_within(entry->score, range->score.max, -1);
    if (range->by == ZSET_BY_MEMBER)
        return member_within(entry, range->member.min, 1) &&
               member_within(entry, range->member.max, -1);
    int64_t from_end = step - (int64_t)model->size;
    return (range->rank.start < 0 ? from_end : step) >= range->rank.start &&
           (range->rank.stop < 0 ? from_end : step) <= range->rank.stop;
}

struct zset_interval model_resolve(const struct model *model, const struct zset_range *range)
{
    struct zset_interval interval = {0};
    int64_t seen = 0;
    for (size_t step = 0; step < model->size; step++) {
        size_t rank = range->reverse ? model->size - 1 - step : step;
        if (!selects(model, range, (int64_t)step, &model->entries[rank]))
            continue;
        if (range->limited && (range->offset < 0 || seen++ < range->offset ||
                               (int64_t)interval.count == range->count))
            continue;
        if (interval.count++ == 0 || range->reverse)
            interval.first = rank;
    }
    return interval;
}

size_t model_count_below(const struct model *model, const struct zset_entry *entry, bool or_equal)
{
    size_t count = 0;
    for (size_t i = 0; i < model->size; i++)
        count += compare_scores(&model->entries[i], entry) < or_equal;
    return count;
}

size_t model_distinct_scores(const struct model *model, size_t count)
{
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++)
        distinct += i == 0 || compare_scores(&model->entries[i], &model->entries[i - 1]) != 0;
    return distinct;
}
