/* The leader's side of read barriers.
 *
 * A read may be answered with the commit index once a majority has shown, after the read arrived,
 * that it knows of no later term: then no other leader can have committed anything before the read.
 * One round of Pings serves all reads that are waiting. No disk has a part in it, and no clock in
 * its outcome. Rounds are paced as those of writes are (pace.h). */
#pragma once

#include <sys/queue.h>

#include "replication/replica/core.h"

struct reads {
    TAILQ_HEAD(waiting_reads, waiting_read) waiting;
    int waiting_count[PEERS_MAX];
    uint64_t term;
    uint64_t sent_round;
    peer_set asked; /* in that round */
    uint64_t round_end_ms;
    bool round_is_open;
    peer_set quick; /* those who made up the last round's majority */
    uint64_t answered_round[PEERS_MAX];
    bool wants_round;
};

void reads_init(struct reads *reads);
void reads_release(struct reads *reads);

/* A read of a peer's or of this node's own, which had `term` at the time. It is dropped unless this
 * node leads in that term. */
void reads_add(struct reads *reads, struct core *core, int peer, uint64_t number, uint64_t term);

void reads_answer_ping(struct core *core, int peer, const Wire__Ping *ping);
void reads_take_pong(struct reads *reads, int peer, const Wire__Pong *pong);
void reads_link_changed(struct reads *reads, int peer);
void reads_turn(struct reads *reads, struct core *core);
