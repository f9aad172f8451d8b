/* A board with a rolling window of a second. A script adds 1 to a member unless it has the most
 * points already, which bounds the model. The definition before it needs cluster version 2. */
#include "cluster-tests/sim/workloads/workloads.h"

enum {
    MEMBERS = 3,
    MOST_POINTS = 4,
    WINDOW_MS = 1000,
    SLOT_MS = WINDOW_MS / 60,
};

#define ADD_POINT                                                                                  \
    "return(redis.call('zscore',KEYS[1],ARGV[1])~=ARGV[2])"                                        \
    "and(redis.call('zincrby',KEYS[1],1,ARGV[1]))"

struct trend {
    int64_t leaves_ms[MEMBERS][MOST_POINTS]; /* 0 for a point that it does not have */
};

static int score_of(const struct trend *trend, unsigned member)
{
    int score = 0;
    for (int point = 0; point < MOST_POINTS; point++)
        score += trend->leaves_ms[member][point] != 0;
    return score;
}

static void advance(void *state, int64_t time_ms)
{
    struct trend *trend = state;
    for (int member = 0; member < MEMBERS; member++) {
        for (int point = 0; point < MOST_POINTS; point++) {
            if (trend->leaves_ms[member][point] <= time_ms)
                trend->leaves_ms[member][point] = 0;
        }
    }
}

static void request_read(struct operation *operation)
{
    REQUEST(operation, "ZMSCORE trend");
    for (int member = 0; member < MEMBERS; member++)
        REQUEST(operation, " m%d", member);
}

static bool model_read(struct trial *trial)
{
    for (unsigned member = 0; member < MEMBERS; member++) {
        REPLY(trial, member == 0 ? "[" : " ");
        reply_number_or_nil(trial, score_of(trial->state, member));
    }
    REPLY(trial, "]");
    return false;
}

static void request_add(struct operation *operation)
{
    REQUEST(operation,
            "MULTI; LB.DEFINE trend WINDOW 1s; EVAL " ADD_POINT " 1 trend m%u %d " TAG "; EXEC",
            operation->picks[0] % MEMBERS, MOST_POINTS, operation->tag);
}

static bool model_add(struct trial *trial)
{
    struct trend *trend = trial->state;
    unsigned member = trial->operation->picks[0] % MEMBERS;
    for (int point = 0; point < MOST_POINTS; point++) {
        if (trend->leaves_ms[member][point] == 0) {
            trend->leaves_ms[member][point] = (trial->time_ms / SLOT_MS + 1) * SLOT_MS + WINDOW_MS;
            REPLY(trial, "[OK %d]", score_of(trend, member));
            return true;
        }
    }
    REPLY(trial, "[OK nil]");
    return true;
}

static const struct action reading = {&trend_workload, 2, request_read, model_read, 0, NULL};
static const struct action add = {&trend_workload,        2,   request_add, model_add,
                                  ACTION_NEEDS_VERSION_2, NULL};

static const struct action *const actions[] = {&reading, &add, NULL};

const struct workload trend_workload = {"trend", sizeof(struct trend), actions, advance};
