#include "cluster-tests/checker/tests/run.h"

#include <limits.h>
#include <stdlib.h>

#include "proto/base/memory.h"

enum function {
    READ,
    WRITE,
    CAS,
    ADD,
    INCR,
    REMOVE,
    SCORE,
    RANK,
    REVRANK,
    RANGE,
    REVRANGE,
    COUNT,
    CARD,
    FUNCTION_COUNT,
};

static const char *const NAMES[] = {"read",     "write", "cas",  "add",     "incr",
                                    "remove",   "score", "rank", "revrank", "range",
                                    "revrange", "count", "card"};

enum {
    ABSENT = INT_MIN,
    SLOWNESS = 30,
};

struct run_operation {
    enum function function;
    int a;
    int b;
    int process;
    int invoked;
    int completed;
    bool crashed;
    bool applied;
    bool slow;
    char *answer; /* NULL unless it succeeded */
};

/* The register is the first score. */
struct state {
    int members;
    int scores[RUN_MAX_MEMBERS];
};

static struct state empty_state(const struct run *run)
{
    struct state state = {.members = run->settings.members};
    for (int i = 0; i < RUN_MAX_MEMBERS; i++)
        state.scores[i] = ABSENT;
    return state;
}

/* Names descend as members ascend, so that the order of ties is not that of their numbers. */
static void print_member(struct buffer *out, int member)
{
    buffer_printf(out, "\"m%03d\"", RUN_MAX_MEMBERS - member);
}

static void print_or_nil(struct buffer *out, int value)
{
    if (value == ABSENT)
        buffer_printf(out, "nil");
    else
        buffer_printf(out, "%d", value);
}

static int sort_members(const struct state *state, bool reverse, int *order)
{
    int size = 0;
    for (int member = 0; member < state->members; member++) {
        if (state->scores[member] == ABSENT)
            continue;
        int at = size++;
        for (; at > 0 && (state->scores[order[at - 1]] >= state->scores[member]) != reverse; at--)
            order[at] = order[at - 1];
        order[at] = member;
    }
    return size;
}

static void query(const struct run_operation *operation, const struct state *state,
                  struct buffer *answer)
{
    enum function function = operation->function;
    int order[RUN_MAX_MEMBERS];
    int size = sort_members(state, function == REVRANK || function == REVRANGE, order);
    if (function == RANGE || function == REVRANGE) {
        int start = operation->a + (operation->a < 0 ? size : 0);
        int stop = operation->b + (operation->b < 0 ? size : 0);
        buffer_printf(answer, "[");
        for (int rank = start < 0 ? 0 : start; rank <= stop && rank < size; rank++) {
            buffer_printf(answer, "[");
            print_member(answer, order[rank]);
            buffer_printf(answer, " %d.0]", state->scores[order[rank]]);
        }
        buffer_printf(answer, "]");
        return;
    }
    int number = function == CARD ? size : function == COUNT ? 0 : ABSENT;
    for (int rank = 0; rank < size; rank++) {
        int score = state->scores[order[rank]];
        if (function == COUNT)
            number += score >= operation->a && score <= operation->b;
        else if (function != CARD && order[rank] == operation->a)
            number = rank;
    }
    print_or_nil(answer, number);
}

/* Returns the answer, which the caller frees, or NULL for a compare that fails. */
static char *execute(const struct run_operation *operation, struct state *state)
{
    struct buffer answer = {0};
    enum function function = operation->function;
    int *score = &state->scores[function >= ADD && function <= SCORE ? operation->a : 0];
    if (function == CAS && *score != operation->a)
        return NULL;
    if (function == WRITE || function == CAS) {
        *score = operation->b;
        return must_strdup("");
    }
    if (function == ADD || function == REMOVE) {
        buffer_printf(&answer, "%s", (*score == ABSENT) == (function == ADD) ? "true" : "false");
        *score = function == ADD ? operation->b : ABSENT;
    } else if (function <= SCORE) {
        if (function == INCR)
            *score = (*score == ABSENT ? 0 : *score) + operation->b;
        print_or_nil(&answer, *score);
    } else {
        query(operation, state, &answer);
    }
    return answer.data;
}

static int below(struct random *random, int bound)
{
    return (int)random_below(random, (uint64_t)bound);
}

static struct run_operation choose_operation(const struct run_settings *settings,
                                             struct random *random)
{
    struct run_operation operation = {
        .function = below(random, ADD),
        .a = below(random, settings->values),
        .b = below(random, settings->values),
        .crashed = below(random, settings->operations) < settings->crashes,
        .slow = below(random, 100) < settings->slow_percent,
    };
    if (!settings->sorted_set) {
        if (operation.crashed)
            operation.function = WRITE + below(random, 2);
        return operation;
    }
    bool writes = operation.crashed || below(random, 3) == 0;
    operation.function = ADD + below(random, (writes ? SCORE : FUNCTION_COUNT) - ADD);
    if (operation.function <= REVRANK) {
        operation.a = below(random, settings->members);
        operation.b -= 1;
    } else if (operation.function <= REVRANGE) {
        operation.a = below(random, 2) * (below(random, 8) - 4);
        operation.b = below(random, 2) ? -1 : below(random, 8) - 4;
    }
    return operation;
}

/* Each turn, one client invokes an operation, has it applied, or learns the outcome. An operation
 * that crashes is over for its client at once, and may still be applied afterwards. */
struct run run_generate(struct run_settings settings, struct random *random)
{
    struct run run = {settings, must_calloc((size_t)settings.operations, sizeof *run.operations)};
    struct state state = empty_state(&run);
    struct run_operation *open[RUN_MAX_CLIENTS] = {0};
    int crashes[RUN_MAX_CLIENTS] = {0};
    for (int started = 0, ended = 0, time = 0; ended < settings.operations;) {
        int client = below(random, settings.clients);
        struct run_operation *operation = open[client];
        if (operation == NULL && started < settings.operations) {
            operation = open[client] = &run.operations[started++];
            *operation = choose_operation(&settings, random);
            operation->process = client + settings.clients * crashes[client];
            operation->invoked = time++;
            crashes[client] += operation->crashed;
            operation->completed = operation->crashed ? time++ : 0;
        } else if (operation == NULL || (operation->slow && below(random, SLOWNESS) > 0)) {
            continue;
        } else if (operation->crashed || operation->applied) {
            if (!operation->crashed)
                operation->completed = time++;
            else if (below(random, 2) == 0)
                free(execute(operation, &state));
            open[client] = NULL;
            ended++;
        } else {
            operation->answer = execute(operation, &state);
            operation->applied = true;
        }
    }
    return run;
}

void run_release(struct run *run)
{
    for (int i = 0; i < run->settings.operations; i++)
        free(run->operations[i].answer);
    free(run->operations);
}

void run_mutate(struct run *run, int index, struct random *random)
{
    for (; index < run->settings.operations; index++) {
        struct run_operation *victim = &run->operations[index];
        struct state state = empty_state(run);
        for (int i = 0, count = below(random, run->settings.operations); i < count; i++)
            free(execute(&run->operations[i], &state));
        char *answer = victim->crashed ? NULL : execute(victim, &state);
        if (answer != NULL && (victim->answer == NULL || strcmp(answer, victim->answer) != 0)) {
            free(victim->answer);
            victim->answer = answer;
            return;
        }
        free(answer);
    }
}

static void print_value(struct buffer *out, const struct run_operation *operation,
                        const char *answer)
{
    enum function function = operation->function;
    if (function == READ) {
        buffer_printf(out, "%s", answer != NULL ? answer : "nil");
    } else if (function == WRITE) {
        buffer_printf(out, "%d", operation->b);
    } else {
        buffer_printf(out, "[");
        if (function >= ADD && function <= REVRANK)
            print_member(out, operation->a);
        else if (function != CARD)
            buffer_printf(out, "%d", operation->a);
        if (function <= INCR || (function >= RANGE && function <= COUNT))
            buffer_printf(out, " %d", operation->b);
        buffer_printf(out, " %s]", answer != NULL ? answer : "");
    }
}

void run_print(const struct run *run, const char *extra, struct buffer *out)
{
    int events = 2 * run->settings.operations;
    int *owners = must_calloc((size_t)events, sizeof *owners);
    for (int i = 0; i < run->settings.operations; i++)
        owners[run->operations[i].invoked] = owners[run->operations[i].completed] = i;
    for (int time = 0; time < events; time++) {
        const struct run_operation *operation = &run->operations[owners[time]];
        bool invokes = time == operation->invoked;
        const char *outcome = operation->crashed ? "info" : operation->answer ? "ok" : "fail";
        buffer_printf(out, "{:index %d, :process %d, :type :%s, :f :%s, %s:value ", time,
                      operation->process, invokes ? "invoke" : outcome, NAMES[operation->function],
                      extra);
        print_value(out, operation, invokes ? NULL : operation->answer);
        buffer_printf(out, "}\n");
    }
    free(owners);
}

static bool can_finish(const struct run *run, uint32_t placed, const struct state *state)
{
    int deadline = INT_MAX;
    for (int i = 0; i < run->settings.operations; i++) {
        const struct run_operation *operation = &run->operations[i];
        if (!(placed >> i & 1) && operation->answer != NULL && operation->completed < deadline)
            deadline = operation->completed;
    }
    bool finished = deadline == INT_MAX;
    for (int i = 0; i < run->settings.operations && !finished; i++) {
        const struct run_operation *operation = &run->operations[i];
        bool failed = !operation->crashed && operation->answer == NULL;
        if ((placed >> i & 1) || failed || operation->invoked > deadline)
            continue;
        struct state next = *state;
        char *answer = execute(operation, &next);
        bool fits = answer != NULL && (operation->crashed || !strcmp(answer, operation->answer));
        free(answer);
        finished = fits && can_finish(run, placed | 1U << i, &next);
    }
    return finished;
}

bool run_is_linearizable(const struct run *run)
{
    struct state state = empty_state(run);
    return can_finish(run, 0, &state);
}
