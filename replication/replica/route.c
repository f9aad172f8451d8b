#include "replication/replica/route.h"

#include <sys/param.h>

#include "proto/protobuf.h"

enum {
    RETRY_MS = 20,
    FORWARD_BACKLOG_BYTES = 16 << 20,
};

void route_init(struct route *route)
{
    *route = (struct route){.leader = NO_PEER, .retry_ms = NEVER};
}

void route_update(struct route *route, struct core *core)
{
    int leader = consensus_leader(core->consensus);
    if (leader != NO_PEER && leader != SELF && !links_is_up(core->links, leader, LANE_BULK))
        leader = NO_PEER;
    if (leader != route->leader || core_term(core) != route->term ||
        alarm_due(&core->alarm, route->retry_ms))
        *route = (struct route){leader, core_term(core), route->epoch + 1, NEVER};
}

void route_forward_proposal(struct route *route, struct core *core, struct slice proposal)
{
    if (links_backlog(core->links, route->leader, LANE_BULK) > FORWARD_BACKLOG_BYTES) {
        route_retry_soon(route, core);
        return;
    }
    Wire__Forward forward = WIRE__FORWARD__INIT;
    forward.proposal = protobuf_bytes(proposal);
    links_send(core->links, route->leader, LANE_BULK, &forward.base);
}

void route_forward_read(struct route *route, struct core *core, uint64_t number)
{
    Wire__ReadRequest request = WIRE__READ_REQUEST__INIT;
    request.number = number;
    request.term = core_term(core);
    core_send(core, route->leader, &request.base);
}

void route_retry_soon(struct route *route, struct core *core)
{
    route->retry_ms = MIN(route->retry_ms, core->host->monotonic_ms(core->host) + RETRY_MS);
}

void route_link_lost(struct route *route, int peer)
{
    if (peer == route->leader)
        route->retry_ms = 0;
}
