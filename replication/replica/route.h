/* Gets the applier's proposals and reads to the leader, which may be this node.
 *
 * The route keeps no copies. Whenever something may have been lost on the way it changes its epoch,
 * and the applier sends again whatever is still open. */
#pragma once

#include "replication/replica/core.h"

struct route {
    int leader; /* NO_PEER while there is no way to one */
    uint64_t term;
    uint64_t epoch;
    uint64_t retry_ms;
};

void route_init(struct route *route);

/* Call it before each use, since the leader may have changed. */
void route_update(struct route *route, struct core *core);

/* To a leader that is another node. */
void route_forward_proposal(struct route *route, struct core *core, struct slice proposal);
void route_forward_read(struct route *route, struct core *core, uint64_t number);

/* A proposal was dropped for now. */
void route_retry_soon(struct route *route, struct core *core);

void route_link_lost(struct route *route, int peer);
