/* The commands with which a client trades freshness for speed, and carries what it has seen from
 * one node to another. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "node/commands/families.h"
#include "node/session/state.h"
#include "replication/io/alarm.h"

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

static void run_consistency(struct call *call)
{
    const struct level_options *options = (const void *)&call->options;
    if (call->argc == 1) {
        reply_level(call->reply, call->connection->staleness_ms);
        return;
    }
    call->connection->staleness_ms = options->staleness_ms;
    freshness_demand(&client_of(call->connection)->sessions->freshness, options->staleness_ms);
    run_ok(call);
}

static uint64_t applied_index(const struct instance *instance)
{
    return applier_status(instance->applier)->applied_index;
}

static void run_index(struct call *call)
{
    reply_integer(call->reply, (int64_t)applied_index(call->instance));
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

/* Answers the client's RAFT WAIT if it is over, and says whether it was. */
static bool end_wait(struct client *client)
{
    const struct sessions *sessions = client->sessions;
    uint64_t index = applied_index(sessions->instance);
    if (index >= client->awaited.index && !sessions->broken) {
        reply_status(&client->connection.reply, "OK");
        return true;
    }
    if (sessions->now_ms < client->awaited.deadline_ms && !sessions->refusing &&
        client->link != NULL)
        return false;
    struct error error;
    error_set(&error, 0, "TRYAGAIN this node has applied the log only up to index %" PRIu64, index);
    reply_error(&client->connection.reply, error.text);
    return true;
}

static void note_wait(struct index_waits *waits, struct awaited awaited)
{
    waits->first.index = MIN(waits->first.index, awaited.index);
    waits->first.deadline_ms = MIN(waits->first.deadline_ms, awaited.deadline_ms);
}

static void run_wait(struct call *call)
{
    const struct level_options *options = (const void *)&call->options;
    struct client *client = client_of(call->connection);
    struct sessions *sessions = client->sessions;
    client->awaited = (struct awaited){options->index, sessions->now_ms + options->timeout_ms};
    if (end_wait(client))
        return;
    call->connection->suspended = true;
    LIST_INSERT_HEAD(&sessions->index_waits.clients, client, in_index_waits);
    note_wait(&sessions->index_waits, client->awaited);
}

void index_waits_turn(struct sessions *sessions)
{
    struct index_waits *waits = &sessions->index_waits;
    if (applied_index(sessions->instance) < waits->first.index &&
        sessions->now_ms < waits->first.deadline_ms && !sessions->refusing)
        return;
    waits->first = (struct awaited){UINT64_MAX, NEVER};
    for (struct client *next, *client = LIST_FIRST(&waits->clients); client; client = next) {
        next = LIST_NEXT(client, in_index_waits);
        if (end_wait(client)) {
            LIST_REMOVE(client, in_index_waits);
            client_resume(&client->connection);
        } else {
            note_wait(waits, client->awaited);
        }
    }
}

const struct command read_level_commands[] = {
    {
        .name = "consistency",
        .arity = -1,
        .flags = COMMAND_ALONE,
        .summary = "Get or set how fresh this connection's reads must be.",
        .parse = parse_consistency,
        .run = run_consistency,
    },
    {
        .name = "raft|index",
        .arity = 2,
        .flags = COMMAND_READ | COMMAND_NESTS,
        .summary = "Get a log index that covers all that this connection has written and read.",
        .run = run_index,
    },
    {
        .name = "raft|wait",
        .arity = 4,
        .flags = COMMAND_ALONE,
        .summary = "Wait until this node has applied the log up to an index.",
        .parse = parse_wait,
        .run = run_wait,
    },
    {0},
};
