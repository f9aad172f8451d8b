/* A node on a real machine: its loop, its client port, its signals and its replication. */
#pragma once

#include "node/server/node.h"
#include "replication/runtime/runtime.h"

/* A node logs this, and then its address, when it is first able to serve. */
#define SERVER_READY_TEXT "ready to serve clients on "

struct server_options {
    const char *listen;
    const char *sentinel_listen;    /* or NULL */
    const char *metrics_listen;     /* or NULL */
    struct tls_context *client_tls; /* or NULL */
    const struct users *users;      /* or NULL, to let everyone do everything */
    bool insecure;                  /* it may do that beyond loopback */
    const char *const *settings;    /* what CONFIG GET tells, as in struct process */
    size_t packed_max_members;
    size_t packed_max_member_size;
    struct node_options node; /* but for `process`, which the server fills in */
    struct runtime_options replication;
};

/* Serves clients until SIGTERM or SIGINT. Returns false if it could not start, or could not go on.
 */
bool server_run(const struct server_options *options, struct error *error);
