/* From a data directory and the flags to an identity, and from there into a cluster. The calls
 * block on the disk, but the node has nothing else to do yet. */
#pragma once

#include "replication/replica/core.h"
#include "replication/replica/options.h"

/* Fills in the core's identity, and durably begins a new incarnation. */
bool founding_load_identity(struct core *core, const struct replica_options *options,
                            struct error *error);

/* If all founders are known, writes the log's first entry and the cluster's id. */
bool founding_form_if_possible(struct core *core, struct error *error);

/* Enters the cluster whose committed membership, at that index, has this node. */
bool founding_enter(struct core *core, uint64_t cluster_id, const struct membership *membership,
                    uint64_t index, struct error *error);

/* Fails if the directory has been marked as that of a removed member. */
bool founding_check_directory(const struct core *core, struct error *error);
