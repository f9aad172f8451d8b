/* How a node sees its cluster, for people and monitors. */
#pragma once

#include <stdint.h>

#include "replication/cluster_version.h"
#include "replication/log_time.h"
#include "replication/membership.h"

enum role {
    ROLE_FOLLOWER,
    ROLE_CANDIDATE,
    ROLE_LEADER,
};

/* What is stuck on a node, or far slower than on a majority. The values go over the wire. */
enum stalled_part {
    STALL_NONE,
    STALL_DISK,
    STALL_MACHINE,
    STALL_PROCESS, /* it is starved of CPU, or swapped out */
};

/* "none", "disk", "state-machine" or "process". */
const char *stall_name(enum stalled_part stall);

/* What a disk has room for. See replication/replica/health/disk_space.h. */
enum disk_room {
    ROOM_TO_GROW,
    ROOM_TO_COMPACT, /* but not for more data */
    ROOM_TO_REMOVE,  /* the next snapshot does not fit, so the log cannot be cut until data goes */
};

/* A member as the leader sees it, or as this node does while it has no leader. */
struct member_report {
    struct member member;
    enum stalled_part stall; /* as it last told this node */
    bool live;
    bool has_wrong_address; /* it has dialled this node, which cannot dial it where it is listed */
    bool fronts_zone;       /* its zone's clients are sent to it */
    uint64_t lag;           /* committed entries that are not on its disk */
    struct version_support support; /* as announced on its link to this node */
};

/* Since this node started. */
struct snapshot_record {
    uint64_t written;
    uint64_t failed;
    uint64_t loaded;
    uint64_t last_duration_ms;
    bool is_under_way;
};

/* How far back this node's files can rebuild the data. */
struct history_status {
    uint64_t index;
    int64_t time_ms; /* 0 if no entry has a stamp yet */
    uint64_t bytes;  /* of the files that are kept only for that */
};

struct replication_status {
    char name[NODE_NAME_MAX + 1];
    char leader[NODE_NAME_MAX + 1]; /* empty if none is known */
    enum role role;
    uint64_t node_id;
    uint64_t cluster_id;                 /* 0 until the cluster has formed */
    const struct member_report *members; /* the committed ones, in order of name */
    size_t member_count;
    uint64_t members_version; /* rises whenever they change */
    uint64_t term;
    uint64_t leader_changes; /* terms in which it has known a leader, less the first */
    struct snapshot_record snapshots;
    struct history_status history;
    uint64_t early_commits; /* entries that it has committed before the leader said so */
    uint64_t commit_index;
    uint64_t applied_index;
    uint64_t snapshot_index;
    int64_t log_time_ms;
    struct cluster_time time;

    /* As of the applied index; or, while this node catches up, the higher one that it knows to be
     * in force for any new entry. It is 0 until the node is in a cluster, which may be an old one,
     * and in a new one until the founders' raising entry is committed or cut off. */
    uint32_t cluster_version;

    enum stalled_part stall; /* this node's */
    uint64_t memory_limit;   /* the smallest of the voters within reach, in bytes; 0 for none */
    bool disk_full;          /* this node's */
    bool out_of_space; /* writes are refused, since full disks keep them from getting through */

    enum disk_room own_room;
    enum disk_room cluster_room; /* what a majority of the voters have */
};

/* How long ago the earliest point of the history was, by the cluster's clock. */
uint64_t history_seconds(const struct replication_status *status, uint64_t monotonic_ms);

/* Says in one clause which members keep the cluster below `wanted`, such as "b runs an older rankd,
 * c is down". It goes by this node's own links, so it needs no leader. */
void cluster_version_explain(const struct replication_status *status, uint32_t wanted,
                             struct error *why);
