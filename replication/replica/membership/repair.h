/* A node's repair of its own directory, when that is damaged, differs or is an old copy.
 *
 * The node leaves the files as they are, draws a new id, and asks to replace its old self
 * (replacement.h). Until then it has no store, and takes no part in Raft. Once it finds the new id
 * in a committed membership, it sets the files aside and goes on like any node that joins.
 *
 * The marker makes each step safe to cut short. It keeps the new id only while no store has had
 * that id, so no id is ever used with two stores. The calls block on the disk. */
#pragma once

#include "replication/replica/core/core.h"
#include "replication/replica/core/options.h"
#include "replication/storage/repair_marker.h"

struct repair {
    struct repair_marker marker;
    size_t segment_size;
};

/* Sets up the core's journal: on the directory's store, or on none if the identity is then marked
 * as damaged. The caller releases the contents. After a failure there is no journal. */
bool repair_open_journal(struct repair *repair, struct core *core,
                         const struct raft_node_options *options, struct store_contents *contents,
                         struct error *error);

/* For a node that has found its name in a cluster: it never founds one from now on. */
bool repair_forbid_founding(struct repair *repair, struct core *core, struct error *error);

/* For a damaged node that has been admitted: gives the journal a new store. */
bool repair_replace_store(struct repair *repair, struct core *core, struct error *error);
