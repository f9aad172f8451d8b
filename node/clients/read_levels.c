#include "node/clients/read_levels.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "node/clients/resends.h"

struct index_waits {
    LIST_HEAD(, connection) connections;
    uint64_t least_index; /* none of theirs is lower */
    uint64_t next_deadline_ms;
};

struct OPTIONS_LAYOUT level_options {
    uint64_t staleness_ms;
    uint64_t index;
    uint64_t timeout_ms;
};
OPTIONS_FIT(struct level_options);

static bool parse_time(struct slice argument, uint64_t *time_ms, struct error *error)
{
    int64_t number;
    if (!resp_parse_integer(argument, &number) || number < 0 || number > MAX_BOUND_MS)
        return error_set(error, 0, "ERR '%.*s' is not a number of milliseconds from 0 to %d",
                         quoted_size(argument), argument.data, MAX_BOUND_MS);
    *time_ms = (uint64_t)number;
    return true;
}

static bool parse_consistency(struct call *call, struct error *error)
{
    struct level_options *options = (void *)&call->options;
    if (call->argc == 1)
        return true;
    if (call->argc == 3 && argument_is(call->argv[1], "bounded"))
        return parse_time(call->argv[2], &options->staleness_ms, error);
    bool is_local = argument_is(call->argv[1], "local");
    options->staleness_ms = is_local ? STALENESS_ANY : STALENESS_NONE;
    return (call->argc == 2 && (is_local || argument_is(call->argv[1], "linearizable"))) ||
           error_set(error, 0,
                     "ERR syntax error; the levels are LINEARIZABLE, BOUNDED ms and LOCAL");
}

static void reply_level(struct reply *reply, uint64_t staleness_ms)
{
    char bounded[32];
    (void)snprintf(bounded, sizeof bounded, "BOUNDED %" PRIu64, staleness_ms);
    if (staleness_ms == STALENESS_NONE)
        reply_text(reply, "LINEARIZABLE");
    else
        reply_text(reply, staleness_ms == STALENESS_ANY ? "LOCAL" : bounded);
}

static void run_consistency(struct call *call, struct connection *connection)
{
    const struct level_options *options = (const void *)&call->options;
    if (call->argc == 1) {
        reply_level(call->reply, connection->staleness_ms);
        return;
    }
    connection->staleness_ms = options->staleness_ms;
    freshness_demand(&connection->instance->freshness, options->staleness_ms);
    run_ok(call);
}

static uint64_t applied_index(const struct instance *instance)
{
    return applier_status(instance->applier)->applied_index;
}

static void run_index(struct call *call, struct connection *connection)
{
    reply_integer(call->reply, (int64_t)applied_index(connection->instance));
}

static bool parse_wait(struct call *call, struct error *error)
{
    struct level_options *options = (void *)&call->options;
    int64_t index;
    if (!resp_parse_integer(call->argv[2], &index) || index < 0)
        return error_set(error, 0, "ERR '%.*s' is not an index, as RAFT INDEX gives them",
                         quoted_size(call->argv[2]), call->argv[2].data);
    options->index = (uint64_t)index;
    return parse_time(call->argv[3], &options->timeout_ms, error);
}

/* Answers the connection's RAFT WAIT if it is over, and says whether it was. */
static bool end_wait(struct connection *connection)
{
    const struct instance *instance = connection->instance;
    const struct index_wait *wait = &connection->awaited.index;
    uint64_t index = applied_index(instance);
    if (index >= wait->index && !instance->broken) {
        reply_status(&connection->reply, "OK");
        return true;
    }
    if (instance->now_ms < wait->deadline_ms && !instance->refusing &&
        connection->transport != NULL) {
        instance->index_waits->least_index = MIN(instance->index_waits->least_index, wait->index);
        instance->index_waits->next_deadline_ms =
            MIN(instance->index_waits->next_deadline_ms, wait->deadline_ms);
        return false;
    }
    struct error error;
    error_set(&error, 0, "TRYAGAIN this node has applied the log only up to index %" PRIu64, index);
    if (connection->suspended)
        connection_fail(connection, error.text);
    else
        reply_error(&connection->reply, error.text);
    return true;
}

static void run_wait(struct call *call, struct connection *connection)
{
    const struct level_options *options = (const void *)&call->options;
    connection->awaited.index = (struct index_wait){
        .index = options->index, .deadline_ms = connection->instance->now_ms + options->timeout_ms};
    if (end_wait(connection))
        return;
    connection->suspended = true;
    LIST_INSERT_HEAD(&connection->instance->index_waits->connections, connection,
                     awaited.index.siblings);
}

struct index_waits *index_waits_create(void)
{
    return must_calloc(1, sizeof(struct index_waits));
}

void index_waits_turn(struct instance *instance)
{
    struct index_waits *waits = instance->index_waits;
    if (applied_index(instance) < waits->least_index &&
        instance->now_ms < waits->next_deadline_ms && !instance->refusing)
        return;
    waits->least_index = UINT64_MAX;
    waits->next_deadline_ms = NEVER;
    for (struct connection *next, *each = LIST_FIRST(&waits->connections); each; each = next) {
        next = LIST_NEXT(each, awaited.index.siblings);
        if (end_wait(each)) {
            LIST_REMOVE(each, awaited.index.siblings);
            connection_resume(each);
        }
    }
}

uint64_t index_waits_next_ms(const struct index_waits *waits)
{
    return waits->next_deadline_ms;
}

void index_waits_look_again(struct index_waits *waits)
{
    waits->next_deadline_ms = 0;
}

const struct command read_level_commands[] = {
    {
        .name = "consistency",
        .arity = -1,
        .flags = COMMAND_ALONE,
        .summary = "Get or set how fresh this connection's reads must be.",
        .parse = parse_consistency,
        .run_local = run_consistency,
    },
    {
        .name = "raft|index",
        .arity = 2,
        .flags = COMMAND_READ,
        .summary = "Get a log index that covers all that this connection has written and read.",
        .run_local = run_index,
    },
    {
        .name = "raft|wait",
        .arity = 4,
        .flags = COMMAND_ALONE,
        .summary = "Wait until this node has applied the log up to an index.",
        .parse = parse_wait,
        .run_local = run_wait,
    },
    {0},
};
