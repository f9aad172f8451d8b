/* Clients that keep sending pipelines of random actions through random nodes, and the connections
 * of scripted ones. */
#pragma once

#include "cluster-tests/sim/wire.h"

struct crowd {
    int user_count;
    uint64_t bursts_per_second; /* of all users together */
    uint64_t longest_burst;     /* in operations */
    unsigned workloads;         /* a bit for each place in the table of workloads */
    unsigned nodes;             /* a bit for each that they may use */
    bool is_fickle;             /* they sometimes hang up with requests open */
};

struct users *users_create(struct run *run);

/* After the world has ended. */
void users_destroy(struct users *users);

/* Replaces any earlier crowd. */
void users_start(struct run *run, struct crowd crowd);

/* They send nothing more. */
void users_stop(struct run *run);

/* A connection for the caller's own use, which lasts as long as the run. */
struct wire *users_connect(struct run *run, int node);

/* Some operation on any connection that has not ended, or NULL. */
const struct operation *users_find_open(const struct run *run);
