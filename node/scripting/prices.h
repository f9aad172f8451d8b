/* What a script pays for its calls, in steps of the running meter. The prices decide where a logged
 * script stops, so each is part of the cluster version that brought it. */
#pragma once

#include "node/commands/command.h"

/* Each of these may stop the script. The first is for any call, even one that is then refused. */
void prices_charge_arguments(size_t count, uint64_t bytes);
void prices_charge_work(const struct call *call);

/* After it has run. */
void prices_charge_result(const struct call *call, size_t reply_bytes);
