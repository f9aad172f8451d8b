/* Keys that expire, by log time alone, whatever the nodes' clocks do. */
#include <sys/param.h>

#include "cluster-tests/sim/servers.h"
#include "cluster-tests/sim/workloads/workloads.h"
#include "proto/resp/number.h"

enum {
    LEASE_COUNT = 2
};

/* All zeros is an absent key. */
struct lease {
    int64_t score;
    int64_t deadline_ms; /* 0 for none */
};

static unsigned lease_of(const struct operation *operation)
{
    return operation->picks[0] % LEASE_COUNT;
}

static unsigned life_ms_of(const struct operation *operation)
{
    return operation->action == &lease_grant_hour ? 3600 * 1000 : 1 + operation->picks[1] % 400;
}

static void expire(void *state, int64_t time_ms)
{
    for (struct lease *lease = state; lease < (struct lease *)state + LEASE_COUNT; lease++) {
        if (lease->deadline_ms != 0 && lease->deadline_ms <= time_ms)
            *lease = (struct lease){0};
    }
}

static struct lease *find_lease(const struct trial *trial, unsigned key)
{
    return (struct lease *)trial->state + key;
}

static void request_read(struct operation *operation)
{
    REQUEST(operation, "MULTI");
    for (unsigned key = 0; key < LEASE_COUNT; key++)
        REQUEST(operation, "; ZSCORE lease%u holder", key);
    REQUEST(operation, "; EXEC");
}

static bool model_read(struct trial *trial)
{
    for (unsigned key = 0; key < LEASE_COUNT; key++) {
        REPLY(trial, key == 0 ? "[" : " ");
        reply_number_or_nil(trial, find_lease(trial, key)->score);
    }
    REPLY(trial, "]");
    return false;
}

static void request_ttl(struct operation *operation)
{
    REQUEST(operation, "PTTL lease%u", lease_of(operation));
}

static bool model_ttl(struct trial *trial)
{
    const struct lease *lease = find_lease(trial, lease_of(trial->operation));
    int64_t left_ms = lease->deadline_ms - trial->time_ms;
    int64_t told_ms;
    /* A BOUNDED or LOCAL read counts down by its node's time, where that is ahead of the log.
     */
    int64_t latest_ms = server_latest_time_ms(trial->run, trial->operation->node);
    if (trial->operation->staleness_ms != 0 &&
        resp_parse_integer(buffer_slice(&trial->operation->reply), &told_ms) &&
        told_ms >= MAX(lease->deadline_ms - latest_ms, 0))
        left_ms = MIN(left_ms, told_ms);
    if (lease->deadline_ms != 0)
        REPLY(trial, "%" PRId64, left_ms);
    else
        REPLY(trial, lease->score != 0 ? "-1" : "-2");
    return false;
}

static void request_grant(struct operation *operation)
{
    REQUEST(operation, "MULTI; ZADD lease%u " TAG " holder; PEXPIRE lease%u %u; EXEC",
            lease_of(operation), operation->tag, lease_of(operation), life_ms_of(operation));
}

static bool model_grant(struct trial *trial)
{
    struct lease *lease = find_lease(trial, lease_of(trial->operation));
    REPLY(trial, "[%d 1]", lease->score == 0);
    *lease = (struct lease){trial->operation->tag, trial->time_ms + life_ms_of(trial->operation)};
    return true;
}

static void request_use(struct operation *operation)
{
    REQUEST(operation, "ZINCRBY lease%u " TAG " holder", lease_of(operation), operation->tag);
}

static bool model_use(struct trial *trial)
{
    struct lease *lease = find_lease(trial, lease_of(trial->operation));
    REPLY(trial, "%" PRId64, lease->score += trial->operation->tag);
    return true;
}

static const struct action reading = {&lease_workload, 2, request_read, model_read, 0, NULL};
static const struct action ttl = {&lease_workload, 1, request_ttl, model_ttl, 0, NULL};
static const struct action grant = {&lease_workload, 2, request_grant, model_grant, 0, NULL};
const struct action lease_grant_hour = {&lease_workload, 0, request_grant, model_grant, 0, NULL};
static const struct action use = {&lease_workload, 1, request_use, model_use, 0, NULL};

static const struct action *const actions[] = {&reading, &ttl, &grant, &use, NULL};

const struct workload lease_workload = {"lease", LEASE_COUNT * sizeof(struct lease), actions,
                                        expire};
