/* Brings saved data into memory with no cluster: the snapshot, and then the whole log, committed or
 * not. It runs a real node and applier, for which it stands in as the Raft node, so that the result
 * and the checks on the way are those of a node that starts. */
#pragma once

#include "node/keyspace/keyspace.h"
#include "node/tools/saved_data.h"
#include "node/tools/terminal.h"

struct replay;

/* Takes the snapshot's reader out of `saved`. Shows its progress. */
struct replay *replay_run(struct saved_data *saved, struct error *error);
void replay_destroy(struct replay *replay); /* takes NULL too */

struct keyspace *replay_keyspace(struct replay *replay);
int64_t replay_time_ms(const struct replay *replay);
uint32_t replay_cluster_version(const struct replay *replay);

/* "3 keys with 1200 members and fields", of the databases from `first` to `last`. */
struct short_text replay_summary(struct replay *replay, unsigned first, unsigned last);
