/* The replicated data: numbered databases of keys, their deadlines, when each last changed, and a
 * digest of the contents.
 *
 * Each element of a value has a hash under a fixed seed, as has a deadline, and a key keeps the sum
 * of its hashes. The digest adds up those sums, each weighted by a hash of the key's database,
 * type, name and board settings. So it depends on the contents alone, not on their form or history,
 * and changing an element or deleting a whole key updates it in O(1). Values change only through
 * their type's functions (sorted_set.h, hash.h), which keep the sum.
 *
 * Replicas that have applied the same log agree on every answer given here, whether or not they
 * came through a snapshot, with these exceptions, on which no write may depend: sizes in bytes,
 * the form of a sorted set, the order and cursors of database_scan() (KEYS, SCAN), and those of a
 * hash that is not packed (HGETALL, HKEYS, HVALS, HSCAN). */
#pragma once

#include "node/keyspace/board.h"
#include "node/keyspace/fields.h"
#include "node/keyspace/table.h"
#include "proto/base/memory.h"
#include "replication/io/host.h"
#include "replication/memory_limit.h"
#include "zset/zset.h"

enum {
    DATABASE_COUNT = 16, /* that clients see */

    /* One more, for the node's own replicated state. Clients cannot name, flush or watch it. */
    INTERNAL_DATABASE = DATABASE_COUNT,
    ALL_DATABASE_COUNT,

    NO_DEADLINE = 0,
};

/* Snapshots and the digest hold these numbers. */
enum key_type {
    KEY_SORTED_SET = 0,
    KEY_HASH = 1,
    KEY_TYPE_COUNT,
};

enum {
    KEY_IS_BOARD = 0x40, /* a board_code() follows the name, so that other keys pay nothing */
    KEY_HAS_DEADLINE = 0x80,
};

struct key {
    union {
        struct zset zset;
        struct fields fields;
    };
    uint64_t sum;
    uint64_t changed_at;      /* a change_count */
    struct table_entry entry; /* its tag is the key_type, with the flags above */
};

struct database {
    struct keyspace *keyspace;
    unsigned number;
    struct table keys;     /* due ones included, so look up and count with the functions below */
    struct zset deadlines; /* see deadlines.c */
    int64_t next_deadline;
    uint64_t flushed_at; /* see changes.c */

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
    int64_t next_deadline; /* the least of the databases' */
    uint64_t change_count; /* rises with every change */
    uint64_t *removed_at;  /* see changes.c */
    uint64_t generation;   /* rises when a key comes or goes: until then, lookups stay true */
    uint64_t charged_bytes;
    struct memory_stamp memory_stamp; /* of the entry that is being applied */
    struct zset_context zsets;
    struct keyspace_observer *observer; /* optional */
    struct disposer *disposer;
};

static inline enum key_type key_type(const struct key *key)
{
    return key->entry.tag & ~(KEY_IS_BOARD | KEY_HAS_DEADLINE);
}

/* All zeros for a key that is no board. */
static inline struct board key_board(const struct key *key)
{
    uint32_t code = 0;
    if ((key->entry.tag & KEY_IS_BOARD) != 0)
        memcpy(&code, key->entry.name + key->entry.name_size, sizeof code);
    return board_of_code(code);
}

/* No other key is ever empty between commands. */
static inline bool key_is_empty_board(const struct key *key)
{
    return (key->entry.tag & KEY_IS_BOARD) != 0 && zset_size(&key->zset) == 0;
}

static inline struct slice key_name(const struct key *key)
{
    return table_entry_name(&key->entry);
}

static inline struct key *key_of(struct table_entry *entry)
{
    return entry != NULL ? CONTAINER_OF(entry, struct key, entry) : NULL;
}

/* As TYPE and OBJECT ENCODING say them. */
const char *key_type_name(const struct key *key);
const char *key_encoding(const struct key *key);

/* The bytes that the key and its value have allocated, in O(1). */
size_t key_memory(const struct key *key);

/* ---- The whole keyspace ---- */

struct keyspace *keyspace_create(struct host *host);
void keyspace_destroy(struct keyspace *keyspace);

/* Goes back to the state before the first log entry, in O(1): no keys, even in the internal
 * database, no time and no changes. FLUSHALL is database_flush(). */
void keyspace_clear(struct keyspace *keyspace);

/* The bytes that keys, values and deadlines have allocated, in O(1). */
size_t keyspace_memory(const struct keyspace *keyspace);

/* The bytes of removed values that are still being freed. */
size_t keyspace_garbage(const struct keyspace *keyspace);

/* ---- Keys ---- */

/* Returns NULL if there is no such key. */
struct key *database_find(const struct database *database, struct slice name);

/* The same, for a caller that has the name's table_hash() from prefetching. */
struct key *database_find_hashed(const struct database *database, struct slice name, uint64_t hash);

/* The number of keys, in O(log n) at worst. */
size_t database_size(const struct database *database);

/* Must not change the database. */
typedef void key_visitor(void *argument, const struct key *key);

/* Visits about `count` keys, possibly none, in O(count). Cursors are as in table_scan(). With a
 * cursor of 0 and a count of SIZE_MAX it visits every key once. */
uint64_t database_scan(const struct database *database, uint64_t cursor, size_t count,
                       key_visitor *visit, void *argument);

/* Adds a key, which database_find() must not find, with an empty value. */
struct key *database_add(struct database *database, struct slice name, enum key_type type);

/* A large value is freed off the loop, so its size does not matter. */
void database_remove(struct database *database, struct key *key);

/* Moves the value, settings and deadline to a name that database_find() does not find, and frees
 * `key`. The size of the value does not matter. */
void database_rename(struct database *database, struct key *key, struct slice name);

/* Copies the same to a name that database_find() does not find in `target`, which must have room
 * for the deadline. O(n). */
void database_copy(const struct database *database, const struct key *key, struct database *target,
                   struct slice name);

/* Removes every key in O(1); their memory is freed off the loop. */
void database_flush(struct database *database);

/* ---- Expiry ----
 *
 * A key is due once the log time has reached its deadline. From then on it is absent to every
 * function here, though it stays in memory, in the digest and in snapshots until it is removed. */

/* Call this with the log time before each proposal is applied; an earlier time counts as the
 * current one. Removes a bounded number of due keys, the same ones on every replica. */
void keyspace_advance(struct keyspace *keyspace, int64_t time_ms);

/* When keyspace_advance() next has work, or INT64_MAX. It is in the past while due keys remain. */
static inline int64_t keyspace_next_deadline(const struct keyspace *keyspace)
{
    return keyspace->next_deadline;
}

/* Whether the key exists now and would be gone at that time. */
bool database_is_due(const struct database *database, struct slice name, int64_t time_ms);

/* In Unix milliseconds, or NO_DEADLINE. O(1). */
int64_t database_deadline(const struct database *database, const struct key *key);

/* Takes a time after the log time, or NO_DEADLINE. O(log n). Giving a key its first deadline needs
 * room: a database holds ZSET_MAX_SIZE of them. */
void database_set_deadline(struct database *database, struct key *key, int64_t deadline);
bool database_has_room_for_deadline(const struct database *database);

/* For zset_prefetch(), before the key is given that deadline or, with NO_DEADLINE, asked for it. */
struct zset_hint database_deadline_hint(const struct database *database, struct slice name,
                                        int64_t deadline);

/* How many of the keys have a deadline. O(log n). */
size_t database_deadline_count(const struct database *database);

/* ---- WATCH ---- */

/* Whether the key was written, created, removed or fell due after the keyspace had this
 * change_count. It misses nothing, and is exact for a key that exists. For an absent one it also
 * says yes if a key that shares its bucket (one of 4,096) was removed, if its database was flushed
 * of more than 1,024 keys, or if it was already due at that count but had yet to be removed. */
bool database_changed_since(const struct database *database, struct slice name,
                            uint64_t change_count);
