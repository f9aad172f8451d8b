/* Frees large values off the loop, and gives their memory back to the system.
 *
 * It runs one job at a time. Jobs share their threads with the log's writes, which a burst of
 * deletions would otherwise keep waiting. */
#pragma once

#include "node/keyspace/key.h"
#include "replication/io/host.h"

/* What no keyspace refers to any more. Each part is optional. */
struct garbage {
    struct key *key;
    struct table keys;
    struct zset deadlines;
    size_t bytes;
};

/* Frees at once, on any thread. */
void garbage_free(struct garbage garbage);

struct disposer *disposer_create(struct host *host);

/* A job that is running may end after this. */
void disposer_destroy(struct disposer *disposer);

/* Frees a small key at once. */
void disposer_add(struct disposer *disposer, struct garbage garbage);

/* Keeps garbage from piling up while the loop is too busy to start jobs, as in a replay. Once the
 * data has grown back into the room of what still waits, that is freed here and now. Call it
 * between commands, with the size of the data, whenever disposer_has_waiting(). */
void disposer_keep_up(struct disposer *disposer, size_t data_bytes);
bool disposer_has_waiting(const struct disposer *disposer);

/* What it has yet to free, or is giving back. */
size_t disposer_bytes(const struct disposer *disposer);
