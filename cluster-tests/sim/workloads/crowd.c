/* A plain set whose members all expire at once. A large crowd takes several entries to go, and no
 * reply may count a part of it. */
#include "cluster-tests/sim/workloads/workloads.h"

enum {
    SMALL = 2,
    LARGE = 2500,
};

/* It leaves a crowd alone that is as large already. */
#define GATHER                                                                                     \
    "if(redis.call('zcard',KEYS[1])>=0+ARGV[1])then\treturn\t0\tend\t"                             \
    "for\ti=1,ARGV[1]do\tredis.call('zadd',KEYS[1],0,i)"                                           \
    "redis.call('zpexpire',KEYS[1],ARGV[2],'members',1,i)end\treturn\t1"

struct crowd {
    int64_t size;
    int64_t deadline_ms;
};

static void advance(void *state, int64_t time_ms)
{
    struct crowd *crowd = state;
    if (crowd->deadline_ms <= time_ms)
        crowd->size = 0;
}

static void request_count(struct operation *operation)
{
    REQUEST(operation, "ZCARD crowd");
}

static bool model_count(struct trial *trial)
{
    REPLY(trial, "%" PRId64, ((struct crowd *)trial->state)->size);
    return false;
}

static void request_count_and_write(struct operation *operation)
{
    REQUEST(operation, "MULTI; ZCARD crowd; ZREM crowd " TAG "; EXEC", operation->tag);
}

static bool model_count_and_write(struct trial *trial)
{
    REPLY(trial, "[%" PRId64 " 0]", ((struct crowd *)trial->state)->size);
    return true;
}

static int size_of(const struct operation *operation)
{
    return operation->action == &crowd_gather_large ? LARGE : SMALL;
}

static unsigned life_ms_of(const struct operation *operation)
{
    return 1 + operation->picks[0] % 200;
}

/* ZPERSIST needs cluster version 2, and so refuses all of it. */
static void request_gather(struct operation *operation)
{
    REQUEST(operation,
            "MULTI; ZPERSIST crowd MEMBERS 1 " TAG "; EVAL " GATHER " 1 crowd %d %u; EXEC",
            operation->tag, size_of(operation), life_ms_of(operation));
}

static bool model_gather(struct trial *trial)
{
    struct crowd *crowd = trial->state;
    bool grows = crowd->size < size_of(trial->operation);
    REPLY(trial, "[[-2] %d]", grows);
    if (grows)
        *crowd = (struct crowd){size_of(trial->operation),
                                trial->time_ms + life_ms_of(trial->operation)};
    return true;
}

static const struct action count = {&crowd_workload, 2, request_count, model_count, 0, NULL};
static const struct action count_and_write = {&crowd_workload,       1, request_count_and_write,
                                              model_count_and_write, 0, NULL};
static const struct action gather = {&crowd_workload,        1,   request_gather, model_gather,
                                     ACTION_NEEDS_VERSION_2, NULL};
const struct action crowd_gather_large = {&crowd_workload,        0,   request_gather, model_gather,
                                          ACTION_NEEDS_VERSION_2, NULL};

static const struct action *const actions[] = {&count, &count_and_write, &gather, NULL};

const struct workload crowd_workload = {"crowd", sizeof(struct crowd), actions, advance};
