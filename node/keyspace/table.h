/* A hash table of named entries, which the owner allocates and frees. It grows and shrinks a bucket
 * at a time, so no operation pauses to rehash, and it can be scanned while it changes. */
#pragma once

#include <stdint.h>

#include "proto/base/buffer.h"

/* The last field of its owner, so that the name shares the owner's allocation. */
struct table_entry {
    struct table_entry *next;
    uint32_t name_size;
    uint32_t hash; /* so that moving it never reads the name, which may be huge */
    uint8_t tag;   /* the owner's; here it costs no padding */
    char name[];
};

/* An empty table is all zeros but for `seed`, which clients must not know. It holds no memory. */
struct table {
    uint64_t seed;
    size_t size; /* entries */
    struct table_entry **buckets;
    size_t bucket_count;
    size_t capacity; /* of `buckets`: the least power of two that holds them */
};

static inline struct slice table_entry_name(const struct table_entry *entry)
{
    return (struct slice){entry->name, entry->name_size};
}

/* The bytes of the table itself, without its entries. */
static inline size_t table_memory(const struct table *table)
{
    return table->capacity * sizeof(void *);
}

uint64_t table_hash(const struct table *table, struct slice name);

/* `hash` is table_hash() of the name. Returns NULL if there is no such entry. */
struct table_entry *table_find(const struct table *table, struct slice name, uint64_t hash);

/* To overlap the cache misses of several lookups, do the first for all, and then the second. */
void table_prefetch_bucket(const struct table *table, uint64_t hash);
void table_prefetch_entry(const struct table *table, uint64_t hash);

/* No entry of that name may be in the table. */
void table_insert(struct table *table, struct table_entry *entry);
void table_remove(struct table *table, struct table_entry *entry);

/* Must not change the table. */
typedef void table_visitor(void *argument, struct table_entry *entry);

/* Visits one bucket and returns the next cursor. A scan starts at 0 and is over when 0 comes back.
 * An entry that is present throughout is visited at least once, and exactly once unless the table
 * shrinks meanwhile. Any cursor is safe. */
uint64_t table_scan(const struct table *table, uint64_t cursor, table_visitor *visit,
                    void *argument);

/* Goes on with a scan until it is over or has visited `count` entries, or the few more that finish
 * a bucket. */
uint64_t table_scan_some(const struct table *table, uint64_t cursor, size_t count,
                         table_visitor *visit, void *argument);

/* Whether a scan that is not over, and has come to `cursor`, has passed the place of that hash. */
static inline bool table_scan_has_passed(uint64_t cursor, uint64_t hash)
{
    uint64_t differing = cursor ^ hash;
    return (differing & -differing & cursor) != 0;
}

/* Returns false once it has had enough. */
typedef bool table_walker(void *argument, struct table_entry *entry);

/* Goes on with a scan until it is over, or to the end of the bucket in which `visit` has had
 * enough. It skips what it has passed before, so no entry is visited twice. */
uint64_t table_walk(const struct table *table, uint64_t cursor, table_walker *visit,
                    void *argument);

/* Visits every entry once. */
void table_visit(const struct table *table, table_visitor *visit, void *argument);

/* Hands each entry to `release`, which may free it, and leaves the table empty. */
void table_clear(struct table *table, table_visitor *release, void *argument);
