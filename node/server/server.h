/* A node on a real machine: its loop, its client port, its signals and its replication. */
#pragma once

#include "replication/runtime/runtime.h"

/* A node logs this, and then its address, when it is first able to serve. */
#define SERVER_READY_TEXT "ready to serve clients on "

/* Serves clients on `listen` until SIGTERM or SIGINT. Returns false if it could not start, or could
 * not go on. `settings` is what CONFIG GET tells, as in struct process. */
bool server_run(const char *listen, uint64_t once_retention_ms, const char *const *settings,
                const struct runtime_options *replication, struct error *error);
