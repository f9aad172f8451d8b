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
};

/* These two free at once, on any thread. */
void key_free(struct key *key);
void garbage_free(struct garbage garbage);

struct disposer *disposer_create(struct host *host);

/* A job that is running may end after this. */
void disposer_destroy(struct disposer *disposer);

void disposer_add(struct disposer *disposer, struct garbage garbage, size_t bytes);

/* What it has yet to free, or is giving back. */
size_t disposer_bytes(const struct disposer *disposer);
