/* The real node on each simulated machine, tapped so that agreement.h and history.h see all that
 * it applies. A node that stops or fails to start without a fault to explain it fails the run. */
#pragma once

#include <sys/queue.h>

#include "cluster-tests/sim/run.h"
#include "node/server/node.h"

/* A connection, as far as a server cares. */
struct accepted_client {
    LIST_ENTRY(accepted_client) siblings;
    void (*disconnect)(
        struct accepted_client *accepted); /* the process has ended, and its client with it */
};

struct sim_server {
    struct run *run;
    struct node *node; /* NULL while it is down */
    int number;
    bool accepts; /* new connections */
    bool has_stopped;
    LIST_HEAD(, accepted_client) clients;

    bool is_damaged; /* set by whoever damages its files */
    bool is_ruined;  /* it has refused to go on with damaged data, and stays down */
    bool is_stuck;   /* it need not serve just now */
    bool was_wiped;
    bool was_put_back;     /* to an old copy of its disk */
    bool has_begun_repair; /* of files that it cannot use */
    bool has_diverged;     /* set by whoever changes its data, which the agreement then ignores */
    int64_t clock_lead_ms; /* the furthest that its wall clock has been ahead */
    unsigned known_moves[SIM_MAX_NODES]; /* of each node, when this one last started */
    struct error failure;

    struct state_machine tap;
    struct node_owner owner;
    struct sim_timer restart;
    size_t step_bytes; /* of its snapshot's walk */
    unsigned steps_left;
    uint64_t applied_index;
    uint64_t early_commits;  /* as last counted */
    uint64_t loaded_us;      /* when it last began to load a snapshot */
    uint64_t blank_until_us; /* when it last had too few entries applied for a snapshot */

    /* Of its last process, whose replies may still be on their way. */
    uint64_t ended_us;
    struct sim_disk_faults faults_at_end;
    struct change_request change; /* one at a time, for server_request_change() */
};

struct servers {
    struct sim_application application;
    struct sim_server each[SIM_MAX_NODES];

    /* While not 0, a node that goes down is started again within 2^restart_bits microseconds. */
    uint64_t restart_bits;

    /* The scenario's word that clocks do not drift, that their errors are steps which end within a
     * minute, and that some node stays up meanwhile. Then no error may show. */
    bool steps_are_short;

    uint64_t max_memory; /* of every node; see memory.h */
};

/* Comes before the world, which takes its `application`. */
struct servers *servers_create(struct run *run);

static inline struct sim_server *server_of(const struct run *run, int node)
{
    return &run->servers->each[node];
}

static inline const struct replication_status *server_status(const struct run *run, int node)
{
    return applier_status(run_node(run, node)->applier);
}

/* Does nothing if it is up or ruined. */
void server_start(struct run *run, int node);
void servers_start_all(struct run *run);

void server_set_clock(struct run *run, int node, int64_t error_ms);

/* The latest that the node may take the time to be. */
int64_t server_latest_time_ms(const struct run *run, int node);

/* As SIGTERM does. */
void server_stop(struct run *run, int node);

/* Past the command and its read index. The outcome is not reported. */
void server_request_change(struct run *run, int node, const struct change *change);

/* The node that is up and leads in the highest term, or NO_PEER. */
int servers_leader(const struct run *run);

struct disk_summary {
    struct store_state state; /* zeros if both copies are lost */
    bool is_readable;         /* otherwise the rest is empty */
    bool needs_recovery;
    struct log_position last;
    struct membership membership; /* the log's last, committed or not */
};

/* Reads what is on the disk, and changes nothing. Its node may be up. */
struct disk_summary disk_examine(const struct run *run, struct sim_disk *disk);

static inline struct disk_summary server_examine(const struct run *run, int node)
{
    return disk_examine(run, run_node(run, node)->disk);
}
