/* A backup, or a node's data directory, opened only for reading. */
#pragma once

#include "replication/storage/store.h"

struct saved_data {
    const char *path;
    bool is_directory;
    struct disk *disk;
    struct store *store;            /* NULL for a backup */
    struct store_contents contents; /* a backup has only the snapshot */
    struct log_position snapshot;   /* zeros if there is none */
    struct log_position last;       /* of the log, or else the snapshot's */
};

/* Checks the state files, the log and the snapshot's header. After a failure, `contents.state` is
 * still filled in if it could be read. Close it either way. */
bool saved_data_open(struct saved_data *saved, const char *path, struct error *error);
void saved_data_close(struct saved_data *saved);

/* The last that it holds, which need not be committed. Call it before a replay. */
bool saved_data_membership(const struct saved_data *saved, struct membership *membership,
                           struct error *error);
