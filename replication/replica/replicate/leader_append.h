/* Where a proposal becomes a log entry. The leader adds what every node must agree on and none
 * could work out alone: the time, and whether memory is full. */
#pragma once

#include "replication/replica/health/peer_status.h"

/* False if this node does not lead, or its log has no room just now. The proposal is then dropped.
 */
bool leader_append(struct core *core, struct peer_statuses *peers, struct slice proposal);
