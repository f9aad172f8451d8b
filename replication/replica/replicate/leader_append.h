/* Where a proposal becomes a log entry. The leader adds what every node must agree on and none
 * could work out alone: the time, and whether memory is full. */
#pragma once

#include "replication/replica/health/peer_status.h"

/* False if this node does not lead, its log has no room just now, or nobody knows how full memory
 * is. The proposal is then dropped. For `origin_limit`, see memory_watch_stamp().
 */
bool leader_append(struct core *core, struct peer_statuses *peers, struct slice proposal,
                   uint64_t origin_limit);
