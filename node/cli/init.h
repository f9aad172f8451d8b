/* rankd init: lets a new directory found a cluster alone, though its node can have peers. */
#pragma once

#include "node/cli/settings.h"

/* Fails with the code EEXIST if the directory already belongs to a cluster. */
bool init_directory(const char *path, struct error *error);

bool init_run(const struct settings *settings, struct error *error);
