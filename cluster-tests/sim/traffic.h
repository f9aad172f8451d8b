/* Clients that keep sending pipelines of random actions through random nodes, and the connections
 * of scripted ones. */
#pragma once

#include "cluster-tests/sim/sim_client.h"

struct traffic_options {
    int generator_count;
    uint64_t bursts_per_second; /* of all generators together */
    uint64_t longest_burst;     /* in operations */
    unsigned workloads;         /* a bit for each place in the table of workloads */
    unsigned nodes;             /* a bit for each that they may use */
    bool is_fickle;             /* they sometimes hang up with requests open */
};

struct traffic *traffic_create(struct run *run);

/* After the world has ended. */
void traffic_destroy(struct traffic *traffic);

/* Replaces any earlier traffic. */
void traffic_start(struct run *run, struct traffic_options options);

/* Nothing more is sent. */
void traffic_stop(struct run *run);

/* A connection for the caller's own use, which lasts as long as the run. */
struct sim_client *traffic_connect(struct run *run, int node);

/* Some operation on any connection that has not ended, or NULL. */
const struct operation *traffic_find_open(const struct run *run);
