/* Recovers from a torn tail: a last write to the log that was found damaged and dropped, and that
 * this node may have acknowledged.
 *
 * Until it has recovered, the node helps to elect nobody whose log ends before that write. Usually
 * a leader sends the write again, or something newer. But a power cut can tear the same write on
 * every node, and then nobody could be elected. So the node asks all voters how far their logs go:
 * what none of them has was never on a majority, and was never acknowledged to a client.
 *
 * It takes two full rounds. During the first, an old leader might still commit the write by
 * counting this node's earlier acknowledgement and a new one from a voter that had already
 * reported. */
#pragma once

#include "replication/replica/core/core.h"

struct torn_tail {
    uint64_t round;
    uint64_t ask_ms;
    peer_set reported;
    struct log_position furthest;          /* in this round */
    struct log_position previous_furthest; /* in the one before */
};

void torn_tail_turn(struct torn_tail *torn_tail, struct core *core);
void torn_tail_answer_query(struct core *core, int peer, const Wire__LogQuery *query);
void torn_tail_take_report(struct torn_tail *torn_tail, const struct core *core, int peer,
                           const Wire__LogReport *report);
