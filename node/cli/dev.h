#pragma once

#include "node/cli/settings.h"

/* Runs a local cluster of `rankd serve` processes until SIGTERM or SIGINT. Returns false if a node
 * could not start, or did not stop cleanly. */
bool dev_run(const struct settings *settings, struct error *error);
