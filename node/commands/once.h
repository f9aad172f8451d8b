/* ONCE token command args...: a write that runs at most once, however often it is sent. */
#pragma once

#include "node/commands/command.h"

enum {
    ONCE_COMMAND_PLACE = 2 /* in argv */
};

bool command_is_once(const struct command *command);

/* Whether a parsed call, or the write inside it, has COMMAND_GROWS. */
bool call_may_grow(const struct call *call);
