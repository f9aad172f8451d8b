/* How each member is doing. The leader judges that, and tells the others in its Pulses, so that all
 * nodes give the same account. */
#pragma once

#include "replication/replica/core.h"

struct standing {
    uint64_t lag; /* committed entries that are not on its disk */

    /* On the leader. */
    uint64_t target_index; /* the log's end at `target_ms` */
    uint64_t target_ms;
    uint64_t level_ms;    /* it has all that the leader had then; 0 if that is not known */
    uint64_t unsteady_ms; /* when it last failed to keep up */
    uint64_t steady_ms;   /* when it last kept up, or this node took over */
};

struct standings {
    struct standing of[PEERS_MAX];
    peer_set live;
    peer_set fronts;     /* at most one in each zone, to which its clients are sent */
    peer_set keeping_up; /* on the leader */
    uint64_t term;
    struct buffer published; /* as an array of struct member_report */
};

/* On the leader, at each heartbeat. */
void standings_judge(struct standings *standings, const struct core *core);

/* The members that the leader hears right now, and itself. */
peer_set standings_heard(const struct core *core);

/* Those that have kept up for the last so long. */
peer_set standings_steady(const struct standings *standings, const struct core *core,
                          uint64_t duration_ms);

/* Room for what a Pulse borrows. */
struct standings_message {
    Wire__Standing items[MEMBERS_MAX];
    Wire__Standing *pointers[MEMBERS_MAX];
};

void standings_tell(const struct standings *standings, const struct core *core, Wire__Pulse *pulse,
                    struct standings_message *room);
void standings_take(struct standings *standings, const struct core *core, const Wire__Pulse *pulse);

/* Posts MAIL_MEMBERS if there is news. */
void standings_publish(struct standings *standings, struct core *core);

void standings_release(struct standings *standings);
