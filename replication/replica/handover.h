/* Passes the leadership on, so that the others need no timeout to notice. Meanwhile the log takes
 * no proposals, so that a follower can draw level. */
#pragma once

#include "replication/replica/core.h"

struct handover {
    peer_set successors; /* 0 unless one is under way */
    uint64_t deadline_ms;
    uint64_t retry_ms;
    bool leaving;
    bool has_left;
};

/* Does nothing unless this node leads, and can reach a voter among them. */
void handover_begin(struct handover *handover, struct core *core, peer_set successors);

/* For a leader that would rather not be one; call it again and again. Since an attempt holds writes
 * up, one that has failed is not repeated at once. */
void handover_offer(struct handover *handover, struct core *core, peer_set successors);

/* For a node that is about to stop. MAIL_HANDED_OVER follows once there is another leader, or no
 * hope of one. */
void handover_leave(struct handover *handover, struct core *core, peer_set successors);

void handover_turn(struct handover *handover, struct core *core);

static inline bool handover_holds_writes(const struct handover *handover)
{
    return handover->leaving || handover->successors != 0;
}
