/* What commands can see of the node that runs them. */
#pragma once

#include "node/commands/reply.h"
#include "node/keyspace/keyspace.h"
#include "proto/base/random.h"
#include "replication/applier/applier.h"

enum {
    MAX_CLIENTS = 10000
};

struct process_usage {
    uint64_t resident_bytes;
    uint64_t user_us;
    uint64_t system_us;
};

/* What INFO tells of the operating system's process. */
struct process {
    int id;
    int port;
    size_t max_clients;
    struct process_usage (*measure)(void);
    const char *const *settings; /* for CONFIG GET: name, value, name, value, ..., NULL */
};

struct statistics {
    uint64_t connected_clients;
    uint64_t blocked_clients;
    uint64_t connections_received;
    uint64_t connections_rejected;
    uint64_t commands_processed;
    uint64_t input_bytes;
    uint64_t output_bytes;
    uint64_t proposals;
    uint64_t barriers;
};

/* Only the keyspace is the same on every replica, so a write may depend on nothing else. */
struct instance {
    struct keyspace *keyspace;
    struct command_table *commands;
    struct applier *applier;
    struct host *host;
    struct process process;
    struct statistics statistics;
    struct random random; /* for reads; it differs between replicas */
    uint64_t started_ms;  /* monotonic */
};

/* What commands can see of a client. A setting that decides how later commands are taken in, such
 * as the database, is changed by a command's parser. One that shapes replies, such as the protocol
 * version, is changed by its handler, which runs at the command's place among the replies. */
struct connection {
    uint64_t id;
    unsigned database;
    struct reply reply;

    /* Set by a COMMAND_ALONE handler that will answer later; see client_resume(). */
    bool suspended;
};
