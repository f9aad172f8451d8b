#pragma once

#include "node/commands/instance.h"

/* Answers the RAFT SNAPSHOT that suspended this connection. `error` is NULL if it succeeded. */
void raft_answer_snapshot(struct connection *connection, const struct error *error);
