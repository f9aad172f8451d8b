/* Gets the applier's proposals and reads to the leader, which may be this node.
 *
 * The forwarder keeps no copies. Whenever something may have been lost on the way it changes its
 * epoch, and the applier sends again whatever is still open. */
#pragma once

#include "replication/replica/core/core.h"

struct forwarder {
    int leader; /* NO_PEER while there is no way to one */
    uint64_t term;
    uint64_t epoch;
    uint64_t retry_ms;
};

/* Call it before each use, since the leader may have changed. */
void forwarder_update(struct forwarder *forwarder, struct core *core);

/* To a leader that is another node. */
void forwarder_send_proposal(struct forwarder *forwarder, struct core *core, struct slice proposal,
                             uint64_t memory_limit);
void forwarder_send_read(struct forwarder *forwarder, struct core *core, uint64_t number);

/* A proposal was dropped for now. */
void forwarder_retry_soon(struct forwarder *forwarder, struct core *core);

void forwarder_link_lost(struct forwarder *forwarder, int peer);
