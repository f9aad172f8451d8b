/* The model of a sorted set, whose members are named m0 to m7. All zeros is an empty one. */
#pragma once

#include "cluster-tests/sim/operation.h"

enum {
    RANKING_MEMBERS = 8
};

struct ranking {
    int64_t scores[RANKING_MEMBERS]; /* 0 for one that is absent */
    bool present[RANKING_MEMBERS];
};

static inline unsigned member_of(const struct operation *operation)
{
    return operation->picks[0] % RANKING_MEMBERS;
}

/* These two return what ZADD and ZREM do. */
int ranking_set(struct ranking *ranking, unsigned member, int64_t score);
int ranking_remove(struct ranking *ranking, unsigned member);

/* Lists the members from the lowest up, and returns how many there are. */
unsigned ranking_sort(const struct ranking *ranking, unsigned order[RANKING_MEMBERS]);

/* The model of ZRANGE 0 -1 WITHSCORES, for a workload whose state is a ranking. */
bool ranking_model_list(struct trial *trial);
