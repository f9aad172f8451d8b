/* Commands that leave the data alone, but must keep their place among a connection's replies. */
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

static void request_snapshot(struct operation *operation)
{
    REQUEST(operation, "RAFT SNAPSHOT");
}

/* Faults may keep a node from taking one. */
static bool model_snapshot(struct trial *trial)
{
    struct slice reply = buffer_slice(&trial->operation->reply);
    const char *excuse = "-ERR cannot take a snapshot: ";
    if (reply.size > strlen(excuse) && memcmp(reply.data, excuse, strlen(excuse)) == 0)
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

static const struct action *const actions[] = {&echo, &session_begin, &session_snapshot, NULL};

const struct workload session_workload = {"session", 0, actions};
