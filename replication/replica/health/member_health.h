/* How each member is doing: whether it is up, how far it lags, and whether it is its zone's front,
 * the one member to which Sentinel sends that zone's clients. The leader decides, and tells the
 * others in its PeerStatus messages, so that all nodes give the same account. */
#pragma once

#include "replication/replica/core/core.h"

struct follower_progress {
    uint64_t lag;            /* committed entries that are not on its disk */
    enum stalled_part stall; /* by its own word */

    /* On the leader. */
    uint64_t target_index; /* the log's end at `target_ms` */
    uint64_t target_ms;
    uint64_t caught_up_to_ms; /* it has all that the leader had then; 0 if that is not known */
    uint64_t unsteady_ms;     /* when it last failed to keep up */
    uint64_t steady_ms;       /* when it last kept up, or this node took over */
};

struct member_health {
    struct follower_progress of[PEERS_MAX];
    peer_set live;
    peer_set fronts;     /* at most one in each zone, to which its clients are sent */
    peer_set keeping_up; /* on the leader */
    uint64_t term;
    struct buffer published; /* as an array of struct member_report */
};

/* On the leader, at each heartbeat. */
void member_health_assess(struct member_health *health, const struct core *core);

/* The members that the leader hears right now, and itself. */
peer_set member_health_heard(const struct core *core);

/* The members that say that they are stalled, this node among them. */
peer_set member_health_stalled(const struct member_health *health, const struct core *core);

/* The members that have kept up with the log throughout the last `duration_ms`. To keep up is to
 * hold all that the leader had two election timeouts ago, and not to be stalled. */
peer_set member_health_steady(const struct member_health *health, const struct core *core,
                              uint64_t duration_ms);

/* Room for what a PeerStatus borrows. */
struct member_health_message {
    Wire__MemberHealth items[MEMBERS_MAX];
    Wire__MemberHealth *pointers[MEMBERS_MAX];
};

void member_health_to_wire(const struct member_health *health, const struct core *core,
                           Wire__PeerStatus *status, struct member_health_message *room);
void member_health_from_wire(struct member_health *health, const struct core *core,
                             const Wire__PeerStatus *status);

/* Posts MAIL_MEMBERS if there is news. */
void member_health_publish(struct member_health *health, struct core *core);
