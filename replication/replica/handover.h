/* Passes the leadership on before this node stops, so that the others need no timeout to notice. */
#pragma once

#include "replication/replica/core.h"

struct handover {
    bool begun; /* from then on the log takes no proposals, so that a follower can draw level */
    bool ended;
    bool was_leader;
    uint64_t deadline_ms;
};

void handover_begin(struct handover *handover, struct core *core);

/* Posts MAIL_HANDED_OVER once there is another leader, or no hope of one. */
void handover_turn(struct handover *handover, struct core *core);
