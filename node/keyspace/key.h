/* A key: its name, its settings and the handle of its value, in one allocation. With a name of 16
 * bytes that is 64 bytes, and a value of one short element fits in the handle. */
#pragma once

#include "node/keyspace/board.h"
#include "node/keyspace/fields.h"
#include "node/keyspace/slabs.h"
#include "proto/base/memory.h"

/* Snapshots and the digest hold these numbers. */
enum key_type {
    KEY_SORTED_SET = 0,
    KEY_HASH = 1,
    KEY_TYPE_COUNT,
};

/* The bits of a key's tag. Those above these are its slot in its slab. */
enum {
    KEY_TYPE_MASK = 0x07,
    KEY_IS_BOARD = 0x08, /* a board_code() follows the name, so that other keys pay nothing */
    KEY_HAS_DEADLINE = 0x10,
    KEY_SLOT_SHIFT = TABLE_TAG_BITS - SLAB_SLOT_BITS,
};

enum {
    /* A longer name has its weight in the digest at the end of the allocation. See digest.h. */
    MAX_REHASHED_NAME_SIZE = 256
};

struct key {
    uint64_t sum;
    uint64_t changed_at; /* a change_count */
    union {
        struct zset zset;
        struct fields fields;
        char handle[sizeof(struct zset)];
    };
    struct table_entry entry;
};

_Static_assert(sizeof(struct key) == 48, "every byte here is paid for each key");

static inline enum key_type key_type(const struct key *key)
{
    return key->entry.tag & KEY_TYPE_MASK;
}

/* All zeros for a key that is no board. */
static inline struct board key_board(const struct key *key)
{
    uint32_t code = 0;
    if ((key->entry.tag & KEY_IS_BOARD) != 0)
        memcpy(&code, table_entry_end(&key->entry), sizeof code);
    return board_of_code(code);
}

static inline size_t key_size_for(size_t name_size, bool is_board)
{
    return sizeof(struct key) + table_name_room(name_size) + (is_board ? sizeof(uint32_t) : 0) +
           (name_size > MAX_REHASHED_NAME_SIZE ? sizeof(uint64_t) : 0);
}

/* Of its allocation. */
static inline size_t key_size(const struct key *key)
{
    return key_size_for(table_entry_name(&key->entry).size, (key->entry.tag & KEY_IS_BOARD) != 0);
}

/* On any thread. It leaves the value alone. */
static inline void key_deallocate(struct key *key)
{
    slabs_give(key, key_size(key), key->entry.tag >> KEY_SLOT_SHIFT);
}

static inline struct slice key_name(const struct key *key)
{
    return table_entry_name(&key->entry);
}

static inline struct key *key_of(struct table_entry *entry)
{
    return entry != NULL ? CONTAINER_OF(entry, struct key, entry) : NULL;
}
