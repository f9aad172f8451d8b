/* The founders of a cluster, from the flags. */
#pragma once

#include "replication/membership.h"
#include "replication/runtime/runtime.h"

bool founders_from_options(const struct runtime_options *options, struct membership *founders,
                           struct error *error);
