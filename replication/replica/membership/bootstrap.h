/* Bootstrap: works out this node's identity from its directory and flags, and writes the first log
 * entry of a new cluster, or the id of one that it joins. The calls block on the disk, but the node
 * has nothing else to do yet. */
#pragma once

#include "replication/replica/core/core.h"
#include "replication/replica/core/options.h"

/* Fills in the core's identity, and durably begins a new incarnation. */
bool bootstrap_load_identity(struct core *core, const struct raft_node_options *options,
                             struct error *error);

/* If all founders are known, and it is permitted, writes the log's first entries and the cluster's
 * id. */
bool bootstrap_form_if_possible(struct core *core, bool is_permitted, struct error *error);

/* Enters the cluster whose committed membership, at that index, has this node. */
bool bootstrap_enter(struct core *core, uint64_t cluster_id, const struct membership *membership,
                     uint64_t index, uint32_t version, struct error *error);

/* Fails if the directory has been marked as that of a removed member, or with a cluster version
 * that this node does not support. */
bool bootstrap_check_directory(const struct core *core, struct error *error);
