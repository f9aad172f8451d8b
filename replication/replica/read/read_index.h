/* The leader's side of ReadIndex (thesis 6.4).
 *
 * A read may be answered with the commit index once a majority has shown, after the read arrived,
 * that it knows of no later term: then no other leader can have committed anything before the read.
 * One round of Pings serves all reads that are waiting. No disk has a part in it, and no clock in
 * its outcome. Reads that arrive during a round share the next, as writes do in group_commit.h. */
#pragma once

#include <sys/queue.h>

#include "replication/replica/core/core.h"

struct read_index {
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

void read_index_init(struct read_index *reads);
void read_index_release(struct read_index *reads);

/* A read of a peer's or of this node's own, which had `term` at the time. It is dropped unless this
 * node leads in that term. */
void read_index_add(struct read_index *reads, struct core *core, int peer, uint64_t number,
                    uint64_t term);

void read_index_answer_ping(struct core *core, int peer, const Wire__Ping *ping);
void read_index_take_pong(struct read_index *reads, int peer, const Wire__Pong *pong);
void read_index_link_changed(struct read_index *reads, int peer);
void read_index_turn(struct read_index *reads, struct core *core);
