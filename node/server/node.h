/* A node without its surroundings: the state machine that replication drives, and its
 * clients. It has no sockets, threads, clock or globals of its own, so a process may hold many.
 *
 * Create it, hand its machine to an applier, start it, and open clients on it. */
#pragma once

#include "node/clients/client.h"

/* Whoever runs the node. */
struct node_owner {
    /* Called once, when the node has first caught up with the cluster. */
    void (*ready)(struct node_owner *owner);

    /* On request (`error` is NULL), or because it cannot go on. Each client's transport is closed
     * as soon as its replies have been sent, and no new client may be opened. */
    void (*stopped)(struct node_owner *owner, const struct error *error);
};

struct node_options {
    uint64_t request_timeout_ms;
    uint64_t once_retention_ms;
    uint64_t staleness_ms; /* the read level of a new connection */
    int64_t max_memory;    /* these four are as CONFIG SET takes them */
    int64_t max_client_memory;
    int64_t slow_us;
    int64_t slowlog_length;
    const char *service_name; /* for Sentinel clients, or NULL for the default; borrowed */
    struct process process;
};

enum node_condition {
    NODE_READY,
    NODE_FORMING,
    NODE_LEADERLESS,
    NODE_CATCHING_UP,
    NODE_DISK_STALLED,
    NODE_MACHINE_STALLED,
    NODE_PROCESS_STALLED,
    NODE_CERTIFICATE_EXPIRED,
    NODE_CERTIFICATE_NOT_YET_VALID,
    NODE_STOPPING,
};

struct node *node_create(const struct node_options *options, struct node_owner *owner);
struct state_machine *node_machine(struct node *node);

/* Call it before the applier's first turn. */
void node_start(struct node *node, struct host *host, struct applier *applier);

struct clients *node_clients(struct node *node);
struct keyspace *node_keyspace(struct node *node);
const struct instance *node_instance(const struct node *node);
struct process *node_process(struct node *node); /* to change between turns, but for its users */
enum node_condition node_condition(const struct node *node);

/* Refuses new work and lets the rest end; then the owner hears of it. May be called again. */
void node_stop(struct node *node);

/* At any point between turns. It calls neither the applier, the host nor the links. */
void node_destroy(struct node *node);
