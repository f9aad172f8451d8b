#pragma once

#include "node/commands/instance.h"

/* Answers the RAFT SNAPSHOT that suspended this connection. `error` is NULL if it succeeded. */
void raft_answer_snapshot(struct connection *connection, const struct error *error);
void raft_answer_change(struct connection *connection, enum change_outcome outcome,
                        const struct error *reason);

/* Appends a line of INFO for each. */
void raft_describe_members(const struct replication_status *status, struct buffer *out);
