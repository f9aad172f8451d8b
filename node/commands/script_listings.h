/* Handlers that a logged script gets in place of those whose order differs between replicas. Keys,
 * and the fields of a hash that is not packed, come sorted. A scan gives everything in one page,
 * since a cursor means something on only one node. */
#pragma once

#include "node/commands/command.h"

void run_ordered_keys(struct call *call);
void run_ordered_scan(struct call *call);
void run_ordered_zscan(struct call *call);
void run_ordered_hscan(struct call *call);
void run_ordered_hgetall(struct call *call);
void run_ordered_hkeys(struct call *call);
void run_ordered_hvals(struct call *call);
