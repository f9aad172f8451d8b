/* A board with TIES FIRST and a cap. Scores are small, so that the order in which writes took
 * effect decides most ranks and who is dropped. */
#include "cluster-tests/sim/workloads/ranking.h"
#include "cluster-tests/sim/workloads/workloads.h"

enum {
    CAP = 5,
    SCORES = 3,
};

struct contest {
    unsigned size;
    struct contestant {
        unsigned member;
        int score;
    } places[CAP + 1]; /* best first */
};

/* The size if the member is absent. */
static unsigned place_of(const struct contest *contest, unsigned member)
{
    unsigned place = 0;
    while (place < contest->size && contest->places[place].member != member)
        place++;
    return place;
}

static bool withdraw(struct contest *contest, unsigned member)
{
    unsigned place = place_of(contest, member);
    if (place == contest->size)
        return false;
    for (contest->size--; place < contest->size; place++)
        contest->places[place] = contest->places[place + 1];
    return true;
}

static void arrive(struct contest *contest, struct contestant contestant)
{
    withdraw(contest, contestant.member);
    unsigned place = contest->size;
    for (; place > 0 && contest->places[place - 1].score < contestant.score; place--)
        contest->places[place] = contest->places[place - 1];
    contest->places[place] = contestant;
    contest->size += contest->size < CAP;
}

static void reply_row(struct trial *trial, unsigned rank, struct contestant contestant)
{
    REPLY(trial, "[%u m%u %d]", rank, contestant.member, contestant.score);
}

static bool increments(const struct operation *operation)
{
    return operation->picks[2] % 4 == 0;
}

static void request_submit(struct operation *operation)
{
    REQUEST(operation,
            "MULTI; LB.CREATE contest TIES FIRST CAP %d; LB.SUBMIT contest %s %u m%u; "
            "ZREM contest " TAG "; EXEC",
            CAP, increments(operation) ? "INCR" : "SET", operation->picks[1] % SCORES,
            member_of(operation), operation->tag);
}

static bool model_submit(struct trial *trial)
{
    struct contest *contest = trial->state;
    const struct operation *operation = trial->operation;
    struct contestant contestant = {member_of(operation), (int)(operation->picks[1] % SCORES)};
    unsigned place = place_of(contest, contestant.member);
    if (place < contest->size && increments(operation))
        contestant.score += contest->places[place].score;
    if (place == contest->size || contest->places[place].score != contestant.score)
        arrive(contest, contestant);

    place = place_of(contest, contestant.member);
    REPLY(trial, "[OK ");
    if (place < contest->size)
        reply_row(trial, place + 1, contestant);
    else
        REPLY(trial, "nil");
    REPLY(trial, " 0]");
    return true;
}

static void request_remove(struct operation *operation)
{
    REQUEST(operation, "ZREM contest m%u " TAG, member_of(operation), operation->tag);
}

static bool model_remove(struct trial *trial)
{
    REPLY(trial, "%d", withdraw(trial->state, member_of(trial->operation)));
    return true;
}

static void request_top(struct operation *operation)
{
    REQUEST(operation, "LB.TOP contest 0 %d RANKS DENSE", RANKING_MEMBERS);
}

static bool model_top(struct trial *trial)
{
    const struct contest *contest = trial->state;
    REPLY(trial, "[");
    for (unsigned place = 0, rank = 0; place < contest->size; place++) {
        rank += place == 0 || contest->places[place].score != contest->places[place - 1].score;
        REPLY(trial, "%s", place > 0 ? " " : "");
        reply_row(trial, rank, contest->places[place]);
    }
    REPLY(trial, "]");
    return false;
}

static const struct action top = {&contest_workload, 2, request_top, model_top, 0, NULL};
static const struct action submit = {&contest_workload, 4, request_submit, model_submit, 0, NULL};
static const struct action removal = {&contest_workload, 1, request_remove, model_remove, 0, NULL};

static const struct action *const actions[] = {&top, &submit, &removal, NULL};

const struct workload contest_workload = {"contest", sizeof(struct contest), actions, NULL};
