/* A node under test, with an applier whose requests end only when the test says so, a second node
 * that applies the same log as a replica would, and clients that are plain buffers. */
#pragma once

#include "node/server/node.h"
#include "proto/base/random.h"
#include "proto/tests/checks.h"

enum {
    FAKE_TIMEOUT_MS = 1500,
    FAKE_RETENTION_MS = 60000,
    FAKE_MAX_CLIENTS = 8,
    FAKE_MAX_REQUESTS = 4096,
};

struct fake_request {
    void *request;
    struct buffer commands;
    uint64_t waited_ms;
};

struct fake_queue {
    size_t count;
    struct fake_request items[FAKE_MAX_REQUESTS];
};

struct applier {
    struct fake_queue proposals;
    struct fake_queue read_indexes;
    struct fake_queue snapshots;
    struct replication_status status;
    uint64_t wake_within_ms; /* as asked in the last turn, or UINT64_MAX */
    bool full;
    bool loading;
    bool stopping;
};

struct fake_client {
    struct transport transport;
    struct client *client; /* NULL once it has hung up */
    struct buffer received;
    struct slice borrowed;
    size_t taken_bytes; /* of those, by a client that reads slowly */
    size_t sends;
    bool has_input; /* in its socket */
    bool stalled;   /* it reads nothing until fake_client_read() */
    bool opening;
    bool reading;
    bool output_ended;
    bool closed;
};

struct fake_cluster {
    struct host host;
    struct node_owner owner;
    struct random random;
    uint64_t now_ms; /* by every clock */
    int64_t wall_error_ms;
    size_t job_count;
    struct applier applier;
    struct memory_stamp stamp; /* of the entries from now on */
    struct node *node;
    struct state_machine *machine;
    struct node *replica;
    struct users *users; /* borrowed, or NULL */
    struct error stop_error;
    size_t client_count;
    struct fake_client clients[FAKE_MAX_CLIENTS + 1];
};

struct fake_cluster *fake_cluster_create(uint64_t seed);
struct fake_cluster *fake_cluster_create_with_users(uint64_t seed, struct users *users);
void fake_cluster_destroy(struct fake_cluster *cluster);

/* cmocka fixtures that put a cluster in `*state`. The second checks that the replica agrees. */
int fake_cluster_setup(void **state);
int fake_cluster_teardown(void **state);
#define CLUSTER_TEST(test)                                                                         \
    cmocka_unit_test_setup_teardown(test, fake_cluster_setup, fake_cluster_teardown)

/* Takes turns until the node asks for no more at once. */
void fake_turn(struct fake_cluster *cluster);

/* Takes a turn, and then lets time pass, with the turns that the node asks for. */
void fake_wait(struct fake_cluster *cluster, uint64_t time_ms);

/* Each of these ends the oldest request of its kind, without a turn. A failed proposal's commands
 * are returned, for the caller to release. */
void fake_commit(struct fake_cluster *cluster);
struct buffer fake_fail_proposal(struct fake_cluster *cluster, enum outcome outcome);
void fake_end_read_index(struct fake_cluster *cluster, bool passed);
void fake_end_snapshot(struct fake_cluster *cluster, const struct error *error);

/* Applies commands that no client waits for, on both nodes. */
void fake_apply(struct fake_cluster *cluster, struct slice commands);

/* Applies an empty entry with this stamp, on both nodes. */
void fake_advance(struct fake_cluster *cluster, int64_t time_ms);

/* Commits the oldest proposal on the replica alone. The node skips it by installing the replica's
 * snapshot, and has yet to be told that the proposal's outcome is unknown. */
void fake_skip_by_snapshot(struct fake_cluster *cluster);

/* Lets every request succeed until nothing is left to do. */
void fake_settle(struct fake_cluster *cluster);

struct fake_client *fake_connect(struct fake_cluster *cluster);
void fake_send(struct fake_client *client, const char *text);
void fake_client_read(struct fake_client *client);
void fake_hang_up(struct fake_client *client);

/* Checks and forgets all that has been received. `expected` has a space between lines, and
 * only the code of a TIMEOUT or a TRYAGAIN. */
void assert_received(struct fake_client *client, const char *expected);

/* Sends, settles, and checks what has been received. */
void assert_exchange(struct fake_cluster *cluster, struct fake_client *client, const char *text,
                     const char *expected);

void fake_store_large_member(struct fake_cluster *cluster, const char *key, size_t size);
