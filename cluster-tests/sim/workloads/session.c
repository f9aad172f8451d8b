/* Commands that leave the data alone, but must keep their place among a connection's replies. */
#include "cluster-tests/sim/excuses.h"
#include "cluster-tests/sim/history.h"
#include "cluster-tests/sim/resp_text.h"
#include "cluster-tests/sim/workloads/workloads.h"

static void request_echo(struct operation *operation)
{
    REQUEST(operation, "ECHO " TAG, operation->tag);
}

static bool model_echo(struct trial *trial)
{
    REPLY(trial, TAG, trial->operation->tag);
    return false;
}

static void request_begin(struct operation *operation)
{
    REQUEST(operation, "MULTI; DEL board");
}

static bool model_begin(struct trial *trial)
{
    REPLY(trial, "QUEUED");
    return false;
}

static void request_discard(struct operation *operation)
{
    REQUEST(operation, "DISCARD; ECHO " TAG, operation->tag);
}

static void request_level(struct operation *operation)
{
    uint64_t levels_ms[] = {0, NEVER, 1 + operation->picks[1] % 30, 1 + operation->picks[1] % 600};
    uint64_t staleness_ms = levels_ms[operation->picks[0] % COUNT_OF(levels_ms)];
    operation->sequence->staleness_ms = staleness_ms;
    if (staleness_ms == 0 || staleness_ms == NEVER)
        REQUEST(operation, "CONSISTENCY %s", staleness_ms == 0 ? "LINEARIZABLE" : "LOCAL");
    else
        REQUEST(operation, "CONSISTENCY BOUNDED %" PRIu64, staleness_ms);
}

static bool model_level(struct trial *trial)
{
    REPLY(trial, "OK");
    return false;
}

static void request_snapshot(struct operation *operation)
{
    REQUEST(operation, "RAFT SNAPSHOT");
}

static bool model_snapshot(struct trial *trial)
{
    struct slice reply = buffer_slice(&trial->operation->reply);
    if (text_contains(reply, "-ERR cannot take a snapshot: ") &&
        snapshot_may_fail(trial->run, trial->operation))
        buffer_append(trial->reply, reply.data, reply.size);
    else
        REPLY(trial, "OK");
    return false;
}

static const struct action echo = {&session_workload, 2,   request_echo, model_echo,
                                   ACTION_LOCAL,      NULL};
const struct action session_begin = {&session_workload, 1, request_begin, model_begin, ACTION_LOCAL,
                                     &session_discard};
const struct action session_discard = {&session_workload, 0,   request_discard, model_echo,
                                       ACTION_LOCAL,      NULL};
const struct action session_snapshot = {
    &session_workload, 1, request_snapshot, model_snapshot, ACTION_LOCAL | ACTION_BLOCKS, NULL};

static const struct action level = {&session_workload, 4,   request_level, model_level,
                                    ACTION_LOCAL,      NULL};

static const struct action *const actions[] = {&echo, &level, &session_begin, &session_snapshot,
                                               NULL};

const struct workload session_workload = {"session", 0, actions, NULL};
