/* The founders of a cluster, from the flags. */
#pragma once

#include "replication/replica/core/options.h"

/* Adds those of "a=host:port,b=...". */
bool founders_parse(const char *text, struct membership *founders, struct error *error);

/* Checks that the flags agree. `list` is such a text, or NULL for a cluster of this node alone. */
bool founders_from_options(const char *list, const struct raft_node_options *options,
                           struct membership *founders, struct error *error);
