/* A leaderboard: scores change singly and in transactions, and are read by rank and by range. */
#include "cluster-tests/sim/workloads/ranking.h"
#include "cluster-tests/sim/workloads/workloads.h"

static int64_t add_to(struct ranking *board, unsigned member, int64_t amount)
{
    ranking_set(board, member, board->scores[member] + amount);
    return board->scores[member];
}

static int64_t increment_of(const struct operation *operation)
{
    return operation->picks[1] % 2 ? operation->tag : -operation->tag;
}

static void request_increment(struct operation *operation)
{
    REQUEST(operation, "ZINCRBY board " TAG " m%u", increment_of(operation), member_of(operation));
}

static bool model_increment(struct trial *trial)
{
    REPLY(trial, "%" PRId64,
          add_to(trial->state, member_of(trial->operation), increment_of(trial->operation)));
    return true;
}

/* The second score wins, and is small so that members tie. */
static void request_set(struct operation *operation)
{
    REQUEST(operation, "ZADD board " TAG " m%u %u m%u", operation->tag, member_of(operation),
            operation->picks[1] % 3, member_of(operation));
}

static bool model_set(struct trial *trial)
{
    REPLY(trial, "%d",
          ranking_set(trial->state, member_of(trial->operation), trial->operation->picks[1] % 3));
    return true;
}

static void request_remove(struct operation *operation)
{
    REQUEST(operation, "ZREM board m%u " TAG, member_of(operation), operation->tag);
}

static bool model_remove(struct trial *trial)
{
    REPLY(trial, "%d", ranking_remove(trial->state, member_of(trial->operation)));
    return true;
}

static void request_transfer(struct operation *operation)
{
    REQUEST(operation,
            "MULTI; ZINCRBY board -5 m%u; ZCARD board; ZINCRBY board 5 m%u; ZREM board " TAG
            "; EXEC",
            member_of(operation), operation->picks[1] % RANKING_MEMBERS, operation->tag);
}

static bool model_transfer(struct trial *trial)
{
    unsigned order[RANKING_MEMBERS];
    int64_t from = add_to(trial->state, member_of(trial->operation), -5);
    unsigned count = ranking_sort(trial->state, order);
    int64_t to = add_to(trial->state, trial->operation->picks[1] % RANKING_MEMBERS, 5);
    REPLY(trial, "[%" PRId64 " %u %" PRId64 " 0]", from, count, to);
    return true;
}

static void request_list(struct operation *operation)
{
    REQUEST(operation, "ZRANGE board 0 -1 WITHSCORES");
}

static void request_rank(struct operation *operation)
{
    REQUEST(operation, "ZREVRANK board m%u WITHSCORE", member_of(operation));
}

static bool model_rank(struct trial *trial)
{
    const struct ranking *board = trial->state;
    unsigned member = member_of(trial->operation);
    unsigned order[RANKING_MEMBERS];
    unsigned count = ranking_sort(board, order);
    for (unsigned i = 0; i < count; i++) {
        if (order[i] == member)
            REPLY(trial, "[%u %" PRId64 "]", count - 1 - i, board->scores[member]);
    }
    if (!board->present[member])
        REPLY(trial, "nil");
    return false;
}

static void request_both(struct operation *operation)
{
    REQUEST(operation,
            "MULTI; ZREVRANK board m%u WITHSCORE; ZRANGE board -inf +inf BYSCORE WITHSCORES; EXEC",
            member_of(operation));
}

static bool model_both(struct trial *trial)
{
    REPLY(trial, "[");
    model_rank(trial);
    REPLY(trial, " ");
    ranking_model_list(trial);
    REPLY(trial, "]");
    return false;
}

const struct action board_list = {&board_workload, 3, request_list, ranking_model_list, 0, NULL};
const struct action board_increment = {&board_workload, 6, request_increment,
                                       model_increment, 0, NULL};
static const struct action set = {&board_workload, 2, request_set, model_set, 0, NULL};
static const struct action removal = {&board_workload, 1, request_remove, model_remove, 0, NULL};
static const struct action transfer = {&board_workload, 2, request_transfer,
                                       model_transfer,  0, NULL};
static const struct action rank = {&board_workload, 3, request_rank, model_rank, 0, NULL};
static const struct action both = {&board_workload, 1, request_both, model_both, 0, NULL};

static const struct action *const actions[] = {
    &board_list, &board_increment, &set, &removal, &transfer, &rank, &both, NULL};

const struct workload board_workload = {"board", sizeof(struct ranking), actions, NULL};
