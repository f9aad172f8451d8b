/* A priority queue with blocking pops. A pop is in the log once for each try, and takes its place
 * as a write at the one that finds a member. */
#include "cluster-tests/sim/workloads/ranking.h"
#include "cluster-tests/sim/workloads/workloads.h"

static void request_list(struct operation *operation)
{
    REQUEST(operation, "ZRANGE queue 0 -1 WITHSCORES");
}

static void request_push(struct operation *operation)
{
    REQUEST(operation, "ZADD queue " TAG " m%u", operation->tag, member_of(operation));
}

static bool model_push(struct trial *trial)
{
    REPLY(trial, "%d",
          ranking_set(trial->state, member_of(trial->operation), trial->operation->tag));
    return true;
}

static void request_pop(struct operation *operation)
{
    REQUEST(operation, "BZPOPMIN queue " TAG " 0.%03u", operation->tag,
            1 + operation->picks[0] % 300);
}

static bool model_pop(struct trial *trial)
{
    struct ranking *queue = trial->state;
    unsigned order[RANKING_MEMBERS];
    if (ranking_sort(queue, order) == 0) {
        REPLY(trial, "nil");
        return false;
    }
    REPLY(trial, "[queue m%u %" PRId64 "]", order[0], queue->scores[order[0]]);
    ranking_remove(queue, order[0]);
    return true;
}

static const struct action list = {&queue_workload, 1, request_list, ranking_model_list, 0, NULL};
static const struct action push = {&queue_workload, 3, request_push, model_push, 0, NULL};
static const struct action pop = {&queue_workload, 3, request_pop, model_pop, ACTION_BLOCKS, NULL};

static const struct action *const actions[] = {&list, &push, &pop, NULL};

const struct workload queue_workload = {"queue", sizeof(struct ranking), actions, NULL};
