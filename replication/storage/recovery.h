/* Checks the files that a manifest names and works out what the store holds. It writes nothing. */
#pragma once

#include "replication/storage/log_index.h"
#include "replication/storage/snapshot_file.h"

struct recovery {
    struct snapshot_reader *snapshot; /* or NULL; only its header has been checked */
    struct log_index log;
    struct entry_list memberships;

    /* Where the last whole write starts if it is not sealed, and so perhaps not durable; or 0. */
    uint64_t unsealed_offset;

    /* The end of a damaged last write, which `log` leaves out; index 0 if there is none. */
    struct log_position torn_tail;
};

/* Adds a note about a write that it leaves out. The caller releases the snapshot, the log and the
 * memberships, even after a failure. */
bool recovery_run(struct recovery *recovery, struct disk *disk, const struct manifest *manifest,
                  struct buffer *notes, struct error *error);
