/* The founders of a cluster, from the flags. */
#pragma once

#include "replication/membership.h"
#include "replication/runtime/options.h"

/* Adds those of "a=host:port,b=...". */
bool founders_parse(const char *text, struct membership *founders, struct error *error);

bool founders_from_options(const struct runtime_options *options, struct membership *founders,
                           struct error *error);
