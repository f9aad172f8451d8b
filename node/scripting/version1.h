/* What a logged script pays for its calls at cluster version 1, which has no meter in the keyspace.
 * Stored logs and rolling upgrades depend on every figure, so nothing here may change. */
#pragma once

#include "node/commands/command.h"

/* Before and after a call has run. Each may stop the script. */
void version1_charge_call(const struct call *call);
void version1_charge_result(const struct call *call);
