/* A small message from every node to every other at each heartbeat. It tells the leader who still
 * hears it, and tells everyone the others' clocks, how far their logs go and whose disk is full. */
#pragma once

#include "replication/replica/core.h"

struct pulses {
    uint64_t next_ms;
    struct {
        bool known;
        int64_t wall_minus_monotonic_ms; /* its wall clock, less this node's monotonic one */
    } clocks[MEMBERS_MAX];
    uint64_t committed_indexes[MEMBERS_MAX];
    peer_set full_disks;
    peer_set out_of_space; /* those who say so of the cluster; only the leader's word counts */
};

void pulses_turn(struct pulses *pulses, struct core *core);
void pulses_take(struct pulses *pulses, struct core *core, int peer, const Wire__Pulse *pulse);

/* A Pulse goes first on a new link, so a leader knows the clock of everyone who voted for it. */
void pulses_send(const struct pulses *pulses, struct core *core, int peer);

/* The median of the voters' clocks, so that one wrong clock cannot expire every key. Between two
 * it is the earlier, since log time never comes back. A peer that is out of reach counts as last
 * heard: what a leader stamps while it is alone may still be committed. */
int64_t pulses_cluster_time_ms(const struct pulses *pulses, const struct core *core);

/* The nodes within reach, this one included, whose disks take writes. */
peer_set pulses_writers(const struct pulses *pulses, const struct core *core);

/* Whether full disks keep this node's proposals from being committed, or from being applied here.
 */
bool pulses_out_of_space(const struct pulses *pulses, const struct core *core);
