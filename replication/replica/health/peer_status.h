/* A small message from every node to every other at each heartbeat. It tells the leader who still
 * hears it, and tells everyone the others' clocks, their health, how far their logs go, and
 * how far away they are. */
#pragma once

#include "replication/replica/health/cluster_clock.h"
#include "replication/replica/health/disk_space.h"
#include "replication/replica/health/member_health.h"
#include "replication/replica/health/memory_watch.h"

/* Of a node, as far as they can stall. */
enum part {
    PART_DISK,
    PART_MACHINE,
    PART_PROCESS,
    PART_COUNT,
};

struct peer_status {
    uint64_t committed_index; /* on its disk */
    bool tells_delays;
    uint64_t delays_ms[PART_COUNT]; /* see slowness.h */
    enum disk_room room;

    uint64_t sent_ms; /* of its last PeerStatus on this link, by its clock; 0 if there was none */
    uint64_t heard_ms;

    /* The shortest round trips of this period and the one before, since queues and pauses only ever
     * make one longer. */
    uint64_t round_trips_ms[2];
    uint64_t period_end_ms;
};

struct peer_statuses {
    uint64_t next_ms;
    uint64_t highest_term; /* that any peer has told of */
    struct peer_status from[PEERS_MAX];
    struct member_health health;
    struct cluster_clock clock;
    struct memory_watch memory;
    struct disk_space space; /* this node's */
    peer_set full_disks;
    peer_set out_of_space; /* those who say so of the cluster; only the leader's word counts */
    peer_set fit_to_lead;
    peer_set taking_snapshots;
};

/* Returns whether a heartbeat has passed. */
bool peer_status_turn(struct peer_statuses *peers, struct core *core);
void peer_status_take(struct peer_statuses *peers, struct core *core, int peer,
                      const Wire__PeerStatus *status);

/* A PeerStatus goes first on a new link, so a leader knows the clock of everyone who voted for it.
 */
void peer_status_link_made(struct peer_statuses *peers, struct core *core, int peer);

uint64_t peer_status_round_trip_ms(const struct peer_status *last);

/* For news that should not wait for the next heartbeat. */
void peer_status_send_soon(struct peer_statuses *peers, struct core *core);

/* This node's own. The peers hear of a new limit at once. */
void peer_status_take_memory(struct peer_statuses *peers, const struct core *core,
                             const struct memory_report *report);

/* This node, and those within reach that have sent a PeerStatus within an election timeout, not
 * counting a pause of this process. */
peer_set peer_status_heard(const struct peer_statuses *peers, const struct core *core);

/* The nodes within reach, this one included, whose disks take writes. */
peer_set peer_status_writers(const struct peer_statuses *peers, const struct core *core);

/* Whether full disks keep this node's proposals from being committed, or from being applied here.
 */
bool peer_status_out_of_space(const struct peer_statuses *peers, const struct core *core);

/* The most that a majority of the voters have room for, since a minority's disks stop nothing.
 * Without a majority in reach, it is not the disks that keep writes out. */
enum disk_room peer_status_room(const struct peer_statuses *peers, const struct core *core);
