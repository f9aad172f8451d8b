/* A small message from every node to every other at each heartbeat. It tells the leader who still
 * hears it, and tells everyone the others' clocks, their health, how far their logs go, and
 * how far away they are. */
#pragma once

#include "replication/memory_limit.h"
#include "replication/replica/standings.h"

struct pulse_source {
    uint64_t committed_index; /* on its disk */
    uint64_t memory_limit;
    bool has_clock;
    int64_t wall_minus_monotonic_ms; /* its wall clock, less this node's monotonic one */

    uint64_t sent_ms; /* of its last Pulse on this link, by its clock; 0 if there was none */
    uint64_t heard_ms;

    /* The shortest round trips of this period and the one before, since queues and pauses only ever
     * make one longer. */
    uint64_t round_trips_ms[2];
    uint64_t period_end_ms;
};

struct pulses {
    uint64_t next_ms;
    struct pulse_source from[PEERS_MAX];
    struct standings standings;
    struct memory_use memory; /* this node's */
    peer_set full_disks;
    peer_set out_of_space; /* those who say so of the cluster; only the leader's word counts */
    peer_set fit_to_lead;
};

/* Returns whether a heartbeat has passed. */
bool pulses_turn(struct pulses *pulses, struct core *core);
void pulses_take(struct pulses *pulses, struct core *core, int peer, const Wire__Pulse *pulse);

/* A Pulse goes first on a new link, so a leader knows the clock of everyone who voted for it. */
void pulses_greet(struct pulses *pulses, struct core *core, int peer);

/* The median of the voters' clocks, so that one wrong clock cannot expire every key. Between two
 * it is the earlier, since log time never comes back. A peer that is out of reach counts as last
 * heard: what a leader stamps while it is alone may still be committed. */
int64_t pulses_cluster_time_ms(const struct pulses *pulses, const struct core *core);

/* The smallest limit of the voters within reach, or 0 if none has one. */
uint64_t pulses_memory_limit(const struct pulses *pulses, const struct core *core);
struct memory_stamp pulses_memory_stamp(const struct pulses *pulses, const struct core *core);

/* The nodes within reach, this one included, whose disks take writes. */
peer_set pulses_writers(const struct pulses *pulses, const struct core *core);

/* Whether full disks keep this node's proposals from being committed, or from being applied here.
 */
bool pulses_out_of_space(const struct pulses *pulses, const struct core *core);
