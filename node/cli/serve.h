/* rankd serve: turns the settings into a server, and runs it. */
#pragma once

#include "node/cli/settings.h"

bool serve_run(const struct settings *settings, struct error *error);
