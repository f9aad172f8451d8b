/* The check that a healthy majority serves, however slow or stuck the other nodes are. */
#pragma once

#include "cluster-tests/sim/run.h"

/* Ends all other faults, and leaves a minority of the voters with slow or hung disks, with stuck
 * state machines, or starved. All other nodes must serve meanwhile, and the leadership must leave a
 * node that hangs. */
void stuck_minority_check(struct run *run, bool changes_members);
