/* The subcommands that operators run. Each writes its result to stdout, and leaves the one line
 * about a failure to its caller. docs/operations.md is their manual. */
#pragma once

#include "node/cli/settings.h"

/* Succeeds if the cluster can take writes. */
bool status_run(const struct settings *settings, struct error *error);

bool import_run(const struct settings *settings, struct error *error);
bool backup_run(const struct settings *settings, struct error *error);
bool restore_run(const struct settings *settings, struct error *error);
bool inspect_run(const struct settings *settings, struct error *error);
