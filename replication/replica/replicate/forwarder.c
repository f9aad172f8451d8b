#include "replication/replica/replicate/forwarder.h"

#include <sys/param.h>

#include "proto/protobuf.h"

enum {
    RETRY_MS = 20,
    FORWARD_BACKLOG_BYTES = 16 << 20,
};

void forwarder_update(struct forwarder *forwarder, struct core *core)
{
    int leader = consensus_leader(core->consensus);
    if (leader != NO_PEER && leader != SELF && !links_is_up(core->links, leader, LANE_BULK))
        leader = NO_PEER;
    if (leader != forwarder->leader || core_term(core) != forwarder->term ||
        alarm_due(&core->alarm, forwarder->retry_ms))
        *forwarder = (struct forwarder){leader, core_term(core), forwarder->epoch + 1, NEVER};
}

void forwarder_send_proposal(struct forwarder *forwarder, struct core *core, struct slice proposal,
                             uint64_t memory_limit)
{
    if (links_backlog(core->links, forwarder->leader, LANE_BULK) > FORWARD_BACKLOG_BYTES) {
        forwarder_retry_soon(forwarder, core);
        return;
    }
    Wire__Forward forward = WIRE__FORWARD__INIT;
    forward.proposal = protobuf_bytes(proposal);
    forward.memory_limit = memory_limit;
    links_send(core->links, forwarder->leader, LANE_BULK, &forward.base);
}

void forwarder_send_read(struct forwarder *forwarder, struct core *core, uint64_t number)
{
    Wire__ReadRequest request = WIRE__READ_REQUEST__INIT;
    request.number = number;
    request.term = core_term(core);
    core_send(core, forwarder->leader, &request.base);
}

void forwarder_retry_soon(struct forwarder *forwarder, struct core *core)
{
    forwarder->retry_ms = MIN(forwarder->retry_ms, core->host->monotonic_ms(core->host) + RETRY_MS);
}

void forwarder_link_lost(struct forwarder *forwarder, int peer)
{
    if (peer == forwarder->leader)
        forwarder->retry_ms = 0;
}
