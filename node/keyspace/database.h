/* The layout of the keyspace and its databases. keyspace.h has what can be done with them. */
#pragma once

#include "node/keyspace/key.h"
#include "replication/memory_limit.h"

enum {
    DATABASE_COUNT = 16, /* that clients see */

    /* One more, for the node's own replicated state. Clients cannot name, flush or watch it. */
    INTERNAL_DATABASE = DATABASE_COUNT,
    ALL_DATABASE_COUNT,

    NO_DEADLINE = 0,
};

struct database {
    struct keyspace *keyspace;
    unsigned number;
    struct table keys;     /* due ones included, so look up and count with the functions below */
    struct zset deadlines; /* see deadlines.h */
    int64_t next_deadline;
    uint64_t flushed_at; /* see changes.h */

    /* Its shares of the keyspace's totals, which let a flush take O(1). */
    uint64_t digest;
    size_t zset_bytes;
    size_t other_bytes;
};

struct keyspace_observer {
    /* A key has come into being, by a write or a load, or an empty board has gained a member. The
     * value may not be there yet and the name is borrowed, so this may only take a note. */
    void (*key_added)(struct keyspace_observer *observer, struct database *database,
                      struct slice name);
};

/* Read the fields freely. Only the functions of this folder write them, but for `observer` and
 * the two that node/commands/growth.h keeps. */
struct keyspace {
    struct database databases[ALL_DATABASE_COUNT];
    uint64_t digest;
    int64_t time_ms;       /* log time: the only clock that commands use */
    int64_t next_deadline; /* the least of the databases', or INT64_MAX */
    uint64_t change_count; /* rises with every change */
    uint64_t *removed_at;  /* see changes.h */
    uint64_t generation;   /* rises when a key comes or goes: until then, lookups stay true */
    uint64_t charged_bytes;
    struct memory_stamp memory_stamp; /* of the entry that is being applied */
    struct zset_context zsets;
    struct keyspace_observer *observer; /* optional */
    struct disposer *disposer;
};

/* Finds a key even if it is due to expire. */
static inline struct key *database_find_stored(const struct database *database, struct slice name)
{
    return key_of(table_find(&database->keys, name, table_hash(&database->keys, name)));
}
