/* Leader transfer (thesis 3.10): passes the leadership on without an election timeout. Meanwhile
 * the log takes no proposals, so that a transferee can catch up. */
#pragma once

#include "replication/replica/core/core.h"

struct leader_transfer {
    peer_set transferees; /* 0 unless one is under way */
    uint64_t deadline_ms;
    uint64_t retry_ms;
    bool leaving;
    bool has_left;
};

/* Does nothing unless this node leads, and can reach a voter among them. */
void leader_transfer_begin(struct leader_transfer *transfer, struct core *core,
                           peer_set transferees);

/* For a leader that would rather not be one; call it again and again. Since an attempt holds writes
 * up, one that has failed is not repeated at once. */
void leader_transfer_offer(struct leader_transfer *transfer, struct core *core,
                           peer_set transferees);

/* For a leader that must not stay one, while the other voters can elect one of theirs; call it at
 * each turn, before leader_transfer_turn(). It waits for no earlier attempt, and resigns if its own
 * fails. Returns whether it has just begun. */
bool leader_transfer_insist(struct leader_transfer *transfer, struct core *core,
                            peer_set transferees);

/* For a node that is about to stop. MAIL_STEPPED_DOWN follows once there is another leader, or the
 * transfer has failed. From then on it resigns whenever the others can do without it. */
void leader_transfer_leave(struct leader_transfer *transfer, struct core *core,
                           peer_set transferees);

void leader_transfer_turn(struct leader_transfer *transfer, struct core *core);

static inline bool leader_transfer_is_under_way(const struct leader_transfer *transfer)
{
    return transfer->transferees != 0;
}

static inline bool leader_transfer_holds_writes(const struct leader_transfer *transfer)
{
    return transfer->leaving || leader_transfer_is_under_way(transfer);
}
