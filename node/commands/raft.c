/* RAFT: commands about this node's copy of the replicated state. */
#include "node/commands/raft.h"

#include <inttypes.h>
#include <stdio.h>

#include "node/commands/families.h"

static void run_snapshot(struct call *call)
{
    call->connection->suspended = true;
    applier_request_snapshot(call->instance->applier, call->connection);
}

void raft_answer_snapshot(struct connection *connection, const struct error *error)
{
    if (error == NULL) {
        reply_status(&connection->reply, "OK");
        return;
    }
    struct error refusal;
    error_set(&refusal, 0, "ERR cannot take a snapshot: %s", error->text);
    reply_error(&connection->reply, refusal.text);
}

static void run_digest(struct call *call)
{
    char digest[17];
    (void)snprintf(digest, sizeof digest, "%016" PRIx64, call->instance->keyspace->digest);
    reply_array(call->reply, 2);
    reply_integer(call->reply, (int64_t)applier_status(call->instance->applier)->applied_index);
    reply_text(call->reply, digest);
}

const struct command raft_commands[] = {
    {
        .name = "raft",
        .arity = -2,
        .flags = COMMAND_CONTAINER,
        .summary = "Inspect and steer replication.",
    },
    {
        .name = "raft|snapshot",
        .arity = 2,
        .flags = COMMAND_ALONE,
        .summary = "Take a snapshot on this node.",
        .run = run_snapshot,
    },
    {
        .name = "raft|digest",
        .arity = 2,
        .flags = COMMAND_READ | COMMAND_ALONE,
        .summary = "Get this node's applied index and the digest of its data.",
        .run = run_digest,
    },
    {0},
};
