/* The settings of the whole cluster. They decide what an entry means, so they are replicated state,
 * in the internal database, and change through the log. */
#pragma once

#include "node/commands/command.h"

#define WORK_BUDGET_NAME "work-budget"

/* The steps that one script or transaction may take. */
int64_t settings_work_budget(const struct keyspace *keyspace);

/* The write that CONFIG SET becomes for such a setting. */
extern const struct command setting_commands[];
