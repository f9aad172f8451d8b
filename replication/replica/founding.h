/* From a data directory and the flags to an identity, and from founders to a cluster. */
#pragma once

#include "replication/replica/core.h"

/* Fills in the core's identity, and durably begins a new incarnation. `name` may be NULL.
 * `founders` counts only if the directory has no cluster yet. */
bool founding_load_identity(struct core *core, const struct store_contents *contents,
                            const char *name, const struct membership *founders,
                            struct error *error);

/* Once all founders are known, writes the log's first entry and the cluster's id. It blocks, but
 * the node has nothing else to do yet. */
bool founding_form_cluster(struct core *core, struct error *error);
