/* The replicated data: numbered databases of keys, and a digest of them all.
 *
 * Each element of a value has a hash under a fixed seed, and a key keeps the sum of its elements'
 * hashes. The digest adds up those sums, each weighted by a hash of the key's database, type and
 * name. So it depends on the contents alone, not on their form or history, and changing an element
 * or deleting a whole key updates it in O(1). Values change only through their type's functions
 * (sorted_set.h), which keep the sum. */
#pragma once

#include "node/keyspace/table.h"
#include "proto/base/memory.h"
#include "replication/io/host.h"
#include "zset/zset.h"

enum {
    DATABASE_COUNT = 16
};

/* Snapshots and the digest hold these numbers. */
enum key_type {
    KEY_SORTED_SET = 0,
    KEY_TYPE_COUNT,
};

struct key {
    union {
        struct zset zset;
    };
    uint64_t sum;
    struct table_entry entry; /* its tag is the key_type */
};

struct database {
    struct keyspace *keyspace;
    unsigned number;
    struct table keys;
};

/* Read the fields freely; only the functions of this folder write them. */
struct keyspace {
    struct database databases[DATABASE_COUNT];
    uint64_t digest;
    uint64_t generation; /* rises when a key comes or goes: until then, lookups stay true */
    size_t key_bytes;
    struct zset_context zsets;
    struct host *host;
};

static inline enum key_type key_type(const struct key *key)
{
    return key->entry.tag;
}

static inline struct key *key_of(struct table_entry *entry)
{
    return entry != NULL ? CONTAINER_OF(entry, struct key, entry) : NULL;
}

struct keyspace *keyspace_create(struct host *host);
void keyspace_destroy(struct keyspace *keyspace);

/* Removes every key in O(1); their memory is freed off the loop. */
void keyspace_clear(struct keyspace *keyspace);

/* The bytes that keys and values have allocated, in O(1). */
size_t keyspace_memory(const struct keyspace *keyspace);

/* Returns NULL if there is no such key. */
struct key *database_find(const struct database *database, struct slice name);

/* Adds a key, which must be new, with an empty value. */
struct key *database_add(struct database *database, struct slice name, enum key_type type);

/* O(1): a large value is freed off the loop. */
void database_remove(struct database *database, struct key *key);

/* For the value types: the sum of the key's element hashes has changed by this much. */
void database_adjust_sum(struct database *database, struct key *key, uint64_t change);

/* What `key` adds to the digest if its elements' hashes add up to `sum`. */
uint64_t database_key_digest(const struct database *database, const struct key *key, uint64_t sum);
