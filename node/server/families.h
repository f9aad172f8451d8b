#pragma once

#include "node/commands/table.h"

/* Every family of commands, and then an empty one. */
extern const struct command_family command_families[];
