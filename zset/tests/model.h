/* A naive sorted set to compare the engine with: a sorted array, searched from the start. It
 * borrows its members, and tells them apart by address. */
#pragma once

#include "zset/zset.h"

struct model {
    struct zset_entry *entries;
    size_t size;
    enum zset_ties ties;
};

/* The rank of `member`, or the size if it is absent. */
size_t model_rank(const struct model *model, const char *member);
struct zset_change model_upsert(struct model *model, struct zset_entry entry, unsigned flags);
void model_remove(struct model *model, struct zset_interval interval);

/* A range by member is right only while the members are in order. */
struct zset_interval model_resolve(const struct model *model, const struct zset_range *range);
size_t model_distinct_scores(const struct model *model, size_t count);
