/* What belongs to this node alone: its settings, its figures and its view of the time. Local
 * commands reach it through their connection, and no logged command can. */
#pragma once

#include <sys/queue.h>

#include "node/clients/activity.h"
#include "node/clients/freshness.h"
#include "node/clients/pool.h"
#include "node/commands/limits.h"
#include "node/machine/machine.h"
#include "node/scripting/microseconds.h"
#include "replication/applier/applier.h"

enum {
    MAX_CLIENTS = 10000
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

    /* When clients can accept its certificate, in Unix time. Both are 0 if it has none. */
    int64_t certificate_from_s;
    int64_t certificate_until_s;
};

/* What audit.h keeps for each source of lines. */
struct audit_rate {
    uint64_t second;
    unsigned lines;
};

struct statistics {
    uint64_t connected_clients;
    uint64_t blocked_clients;
    uint64_t subscribed_clients;
    uint64_t subscribers_dropped;
    uint64_t connections_received;
    uint64_t connections_rejected;
    uint64_t connections_evicted;
    uint64_t client_buffer_bytes;
    uint64_t commands_processed;
    uint64_t input_bytes;
    uint64_t output_bytes;
    uint64_t proposals;
    uint64_t read_indexes;
};

/* What budget.h keeps for the node. */
struct budget {
    TAILQ_HEAD(, connection) waiting; /* for room, longest first */
    struct connection *favoured;      /* the one that has left the queue in this turn, or NULL */
    size_t favoured_size;             /* of its output at that moment */
    size_t large_outputs;             /* connections whose reading would make room */
    size_t pushed_bytes;              /* in this turn's copies of messages */
    uint64_t next_check_ms;
};

/* What backlogs.h keeps for the node. */
struct backlogs {
    /* As of this turn. The two flags spare commands a look at their keys. */
    int64_t time_ms; /* the stamp that an entry would get */
    bool has_work_ahead;
    bool may_be_large;

    LIST_HEAD(, connection) paused;
    size_t paused_count;
    uint64_t next_ms;
    uint64_t seen_index; /* the last applied one that somebody has waited at, and since when */
    uint64_t seen_ms;
};

struct instance {
    struct machine *machine;
    struct keyspace *keyspace;   /* the machine's */
    struct call_context context; /* of calls that are not logged */
    struct applier *applier;
    struct host *host;
    struct process process;
    struct statistics statistics;
    struct activity activity;
    struct audit_rate audit_rate;

    int64_t max_memory;        /* in bytes, or 0 for no limit */
    int64_t max_client_memory; /* the same */
    uint64_t default_staleness_ms;
    uint64_t request_timeout_ms;
    const char *service_name;

    uint64_t started_ms; /* monotonic */
    uint64_t now_ms;     /* these two are as of the latest turn */
    int64_t clock_us;
    struct microseconds microseconds; /* for TIME, outside the log */
    struct freshness freshness;
    bool broken;   /* the data is not what the log says, and must not be served */
    bool refusing; /* a command that needs the cluster gets TRYAGAIN */
    bool is_monitored;

    /* Two, or every buffer would grow to the size of the longest replies. */
    struct pool command_pool;
    struct pool reply_pool;
    struct budget budget;
    struct backlogs backlogs;
    TAILQ_HEAD(, connection) connections;         /* those that are open, oldest first */
    TAILQ_HEAD(, connection) awake;               /* those with something to do in the next turn */
    void (*flush)(struct connection *connection); /* set once there will be no next turn */
    void (*end_subscriptions)(struct connection *connection);
    LIST_HEAD(, connection) holding; /* those whose errors wait for a verdict */
    uint64_t next_verdict_ms;

    /* For the commands that use them. */
    struct waiters *waiters;
    struct index_waits *index_waits;
    const struct services *services;
};

/* Unix time, without the steps and errors of this node's wall clock. */
static inline int64_t instance_read_clock_us(const struct instance *instance)
{
    return cluster_time_now_us(applier_status(instance->applier)->time, instance->host,
                               instance->host->monotonic_ms(instance->host));
}

/* Whether a read at this level may be served without a read index. */
static inline bool instance_is_fresh(const struct instance *instance, uint64_t staleness_ms,
                                     uint64_t now_ms)
{
    return freshness_suffices(&instance->freshness, staleness_ms, now_ms) && !instance->refusing &&
           !applier_is_loading(instance->applier);
}

static inline uint64_t instance_used_bytes(const struct instance *instance)
{
    return keyspace_used_bytes(instance->keyspace);
}
