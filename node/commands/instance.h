/* What commands can see of the node that runs them. */
#pragma once

#include <sys/queue.h>

#include "node/commands/activity.h"
#include "node/commands/reply.h"
#include "node/commands/staleness.h"
#include "node/keyspace/keyspace.h"
#include "proto/base/random.h"
#include "replication/applier/applier.h"

enum {
    MAX_CLIENTS = 10000,
    ADDRESS_TEXT_SIZE = 64,
    KEY_OVERHEAD_BYTES = 24,
};

struct process_usage {
    uint64_t resident_bytes;
    uint64_t user_us;
    uint64_t system_us;
};

/* What commands know of the operating system's process, and of how it was started. */
struct process {
    int id;
    int port;
    size_t max_clients;
    struct process_usage (*measure)(void);
    struct stopwatch stopwatch;
    const char *const *settings; /* for CONFIG GET: name, value, name, value, ..., NULL */
    const struct users *users;   /* NULL if everyone may do everything */
};

struct statistics {
    uint64_t connected_clients;
    uint64_t blocked_clients;
    uint64_t connections_received;
    uint64_t connections_rejected;
    uint64_t connections_evicted;
    uint64_t client_buffer_bytes;
    uint64_t commands_processed;
    uint64_t input_bytes;
    uint64_t output_bytes;
    uint64_t proposals;
    uint64_t barriers;
};

struct connection;

/* What the session knows of a connection. */
struct connection_report {
    char peer_address[ADDRESS_TEXT_SIZE];
    char local_address[ADDRESS_TEXT_SIZE];
    size_t input_bytes;
    size_t output_bytes;
    bool blocked;
};

/* Only the keyspace is the same on every replica, so a write may depend on nothing else. */
struct instance {
    struct keyspace *keyspace;
    struct command_table *commands;
    struct scripts *scripts; /* NULL until one is used */
    struct applier *applier;
    const struct services *services;
    struct host *host;
    struct process process;
    struct statistics statistics;
    struct activity activity;
    int64_t max_memory;         /* in bytes, or 0 for no limit */
    int64_t max_client_memory;  /* the same */
    struct random random;       /* for reads; it differs between replicas */
    uint64_t started_ms;        /* monotonic */
    uint64_t once_retention_ms; /* for the tokens that this node receives */
    uint64_t default_staleness_ms;
    int64_t read_time_ms; /* this node's clock while a read runs outside the log, and otherwise 0 */

    TAILQ_HEAD(, connection) connections; /* those that are open, oldest first */
    void (*report_connection)(struct connection *connection, struct connection_report *report);
    void (*wake_connection)(struct connection *connection); /* after a change to its `ending` */

    /* For a job that has written a suspended connection's reply. It may free the connection. */
    void (*resume_connection)(struct connection *connection);
};

/* Log time stands still while nobody writes, so a read that takes no entry goes by the clock. */
static inline int64_t instance_time_ms(const struct instance *instance)
{
    int64_t log_time_ms = instance->keyspace->time_ms;
    return instance->read_time_ms > log_time_ms ? instance->read_time_ms : log_time_ms;
}

/* What the allocator adds to a key and its value is a third of the whole, if both are tiny. */
static inline uint64_t instance_used_bytes(const struct instance *instance)
{
    const struct keyspace *keyspace = instance->keyspace;
    uint64_t bytes = sizeof *keyspace + keyspace_memory(keyspace);
    for (size_t i = 0; i < ALL_DATABASE_COUNT; i++)
        bytes += keyspace->databases[i].keys.size * KEY_OVERHEAD_BYTES;
    return bytes;
}

/* What a connection has watched, and has queued since MULTI. All zeros is neither. */
struct transaction {
    struct buffer watches;
    size_t unanswered_watches;

    bool open;
    bool aborted;
    bool grows;
    bool needs_time;
    bool selects;      /* a SELECT is queued */
    unsigned database; /* of the next command to be queued */
    struct buffer steps;
    size_t step_count;
    size_t write_count;
    size_t command_bytes;
};

enum ending {
    ENDING_NOT,
    ENDING_AFTER_REPLIES, /* to the commands that have been taken */
    ENDING_AT_ONCE,
};

/* What commands can see of a client. A setting that decides how later commands are taken in, such
 * as the database, is changed by a command's parser. One that shapes replies, such as the protocol
 * version, is changed by its handler, which runs at the command's place among the replies. */
struct connection {
    uint64_t id;
    const struct user *user; /* NULL unless it has given a password */
    unsigned database;
    uint64_t staleness_ms;
    struct reply reply;
    struct transaction transaction;
    enum ending ending;
    struct buffer subscriptions;
    size_t unread_message_bytes;  /* at most */
    struct snapshot_fetch *fetch; /* NULL unless it is in the middle of one */

    /* For CLIENT LIST. The three labels are owned, and NULL if they are not set. */
    TAILQ_ENTRY(connection) in_instance;
    char *name;
    char *library_name;
    char *library_version;
    const char *last_command;
    uint64_t opened_ms;
    uint64_t active_ms;

    /* Set by a COMMAND_ALONE handler that will answer later; see client_resume(). */
    bool suspended;
    struct snapshot_request snapshot;
    struct change_request change;
};
