/* A naive sorted set to compare the engine with: a sorted array, searched from the start. It
 * borrows its members. */
#pragma once

#include "zset/zset.h"

struct model {
    struct zset_entry *entries;
    size_t size;
    enum zset_ties ties;
};

/* The rank of the entry's member, or the size if it is absent. */
size_t model_rank(const struct model *model, const struct zset_entry *entry);
struct zset_change model_upsert(struct model *model, struct zset_entry entry, unsigned flags);
void model_put(struct model *model, struct zset_entry entry);
void model_remove(struct model *model, struct zset_interval interval);

/* A range by member is right only while the members are in order. */
struct zset_interval model_resolve(const struct model *model, const struct zset_range *range);
size_t model_count_below(const struct model *model, const struct zset_entry *entry, bool or_equal);
size_t model_distinct_scores(const struct model *model, size_t count);
