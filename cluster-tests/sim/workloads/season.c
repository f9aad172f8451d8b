/* A board of two fields, with row data and members that expire, whose period closes every second
 * and on demand. Each request starts with a command of cluster version 2, which refuses it whole.
 */
#include <sys/param.h>

#include "cluster-tests/sim/workloads/workloads.h"

enum {
    MEMBERS = 4,
    LEVELS = 3,
    KEEP = 2,
    PERIOD_MS = 1000,
};

struct period {
    int64_t number; /* 0 for none */
    int64_t start_ms, end_ms;
    int64_t tags[MEMBERS]; /* of the submits that gave the scores and the data, or 0 */
};

struct season {
    struct period periods[1 + KEEP]; /* the current one, and then the closed ones, newest first */
    int64_t deadlines_ms[MEMBERS];
};

static unsigned member_in(const struct operation *operation)
{
    return operation->picks[0] % MEMBERS;
}

static int size_of(const struct period *period)
{
    int size = 0;
    for (int member = 0; member < MEMBERS; member++)
        size += period->tags[member] != 0;
    return size;
}

/* A score is a level, of which more is better, and the tag, of which less is. */
static bool beats(int64_t tag, int64_t other)
{
    return tag % LEVELS != other % LEVELS ? tag % LEVELS > other % LEVELS : tag < other;
}

static int rank_of(const struct period *period, unsigned member)
{
    int rank = 1;
    for (int other = 0; other < MEMBERS; other++)
        rank += period->tags[other] != 0 && beats(period->tags[other], period->tags[member]);
    return rank;
}

static void close_period(struct season *season, int64_t end_ms, struct period next)
{
    if (size_of(season->periods) > 0) {
        memmove(season->periods + 1, season->periods, KEEP * sizeof(struct period));
        season->periods[1].end_ms = end_ms;
    }
    season->periods[0] = next;
    memset(season->deadlines_ms, 0, sizeof season->deadlines_ms);
}

/* Makes the board if need be, and goes to the period that holds that time. */
static struct period *follow_schedule(struct season *season, int64_t time_ms)
{
    struct period *current = season->periods;
    int64_t start_ms = time_ms - time_ms % PERIOD_MS;
    int64_t passed = current->number != 0 ? (start_ms - current->end_ms) / PERIOD_MS : 0;
    if (current->end_ms <= time_ms)
        close_period(
            season, current->end_ms,
            (struct period){current->number + 1 + passed, start_ms, start_ms + PERIOD_MS, {0}});
    return current;
}

/* Time leaves no mark on an empty board, so a rewind takes its period back. */
static void advance(void *state, int64_t time_ms)
{
    struct season *season = state;
    for (int member = 0; member < MEMBERS; member++) {
        int64_t deadline_ms = season->deadlines_ms[member];
        if (deadline_ms != 0 && deadline_ms <= MIN(time_ms, season->periods->end_ms))
            season->periods->tags[member] = season->deadlines_ms[member] = 0;
    }
    if (size_of(season->periods) > 0)
        follow_schedule(season, time_ms);
}

static void request_read(struct operation *operation)
{
    REQUEST(operation, "MULTI; LB.PERIODS season");
    for (int back = 0; back <= KEEP; back++)
        REQUEST(operation, "; LB.TOP season 0 %d WITHDATA PERIOD %d", MEMBERS, -back);
    REQUEST(operation, "; EXEC");
}

static void reply_row(struct trial *trial, const struct period *period, unsigned member)
{
    int64_t tag = period->tags[member];
    REPLY(trial, "[%d m%u %" PRId64 "," TAG " d%" PRId64 "]", rank_of(period, member), member,
          tag % LEVELS, tag, tag - TAG_BASE);
}

static void reply_rows(struct trial *trial, const struct period *period)
{
    for (int rank = 1; rank <= size_of(period); rank++) {
        REPLY(trial, "%s", rank > 1 ? " " : "");
        for (unsigned member = 0; member < MEMBERS; member++) {
            if (period->tags[member] != 0 && rank_of(period, member) == rank)
                reply_row(trial, period, member);
        }
    }
}

static bool model_read(struct trial *trial)
{
    struct season season = *(struct season *)trial->state;
    const struct period *periods = season.periods;
    if (periods->number != 0)
        follow_schedule(&season, trial->time_ms);
    REPLY(trial, "[[");
    for (int i = 0; i <= KEEP && periods[i].number != 0; i++)
        REPLY(trial, "%s[%" PRId64 " %" PRId64 " %" PRId64 " %d]", i > 0 ? " " : "",
              periods[i].number, periods[i].start_ms, periods[i].end_ms, size_of(&periods[i]));
    for (int back = 0; back <= KEEP; back++) {
        REPLY(trial, "] [");
        for (int i = 0; i <= KEEP; i++) {
            if (periods[i].number == periods->number - back)
                reply_rows(trial, &periods[i]);
        }
    }
    REPLY(trial, "]]");
    return false;
}

static void request_size(struct operation *operation)
{
    REQUEST(operation, "ZCARD season");
}

static bool model_size(struct trial *trial)
{
    REPLY(trial, "%d", size_of(((struct season *)trial->state)->periods));
    return false;
}

/* 0 for one that is left as it is. */
static unsigned life_ms_of(const struct operation *operation)
{
    return operation->picks[1] % 2 == 0 ? 0 : 1 + operation->picks[2] % PERIOD_MS;
}

static void request_submit(struct operation *operation)
{
    REQUEST(operation,
            "MULTI; LB.DEFINE season FIELDS 2 DESC ASC EVERY 1s KEEP %d; "
            "LB.SUBMIT season BEST %" PRId64 "," TAG " m%u DATA d%" PRId64 " WITHDATA; ",
            KEEP, operation->tag % LEVELS, operation->tag, member_in(operation),
            operation->tag - TAG_BASE);
    if (life_ms_of(operation) != 0)
        REQUEST(operation, "ZPEXPIRE season %u MEMBERS 1 m%u; ", life_ms_of(operation),
                member_in(operation));
    REQUEST(operation, "EXEC");
}

static bool model_submit(struct trial *trial)
{
    struct season *season = trial->state;
    const struct operation *operation = trial->operation;
    struct period *current = follow_schedule(season, trial->time_ms);
    unsigned member = member_in(operation);
    if (current->tags[member] == 0 || beats(operation->tag, current->tags[member]))
        current->tags[member] = operation->tag;
    if (life_ms_of(operation) != 0)
        season->deadlines_ms[member] = trial->time_ms + life_ms_of(operation);
    REPLY(trial, "[OK ");
    reply_row(trial, current, member);
    REPLY(trial, "%s]", life_ms_of(operation) != 0 ? " [1]" : "");
    return true;
}

static void request_reset(struct operation *operation)
{
    REQUEST(operation,
            "MULTI; LB.REMOVE season " TAG "; LB.CREATE season FIELDS 2 DESC ASC EVERY 1s KEEP %d; "
            "LB.RESET season; EXEC",
            operation->tag, KEEP);
}

static bool model_reset(struct trial *trial)
{
    struct period *current = follow_schedule(trial->state, trial->time_ms);
    close_period(trial->state, trial->time_ms,
                 (struct period){current->number + 1, trial->time_ms, current->end_ms, {0}});
    REPLY(trial, "[0 OK %" PRId64 "]", current->number);
    return true;
}

static const struct action reading = {&season_workload,       2,   request_read, model_read,
                                      ACTION_NEEDS_VERSION_2, NULL};
static const struct action size = {&season_workload, 1, request_size, model_size, 0, NULL};
static const struct action submit = {&season_workload,       3,   request_submit, model_submit,
                                     ACTION_NEEDS_VERSION_2, NULL};
static const struct action reset = {&season_workload,       1,   request_reset, model_reset,
                                    ACTION_NEEDS_VERSION_2, NULL};

static const struct action *const actions[] = {&reading, &size, &submit, &reset, NULL};

const struct workload season_workload = {"season", sizeof(struct season), actions, advance};
