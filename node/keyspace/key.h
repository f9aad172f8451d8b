/* A key: its name, its value and its settings, in one allocation. */
#pragma once

#include "node/keyspace/board.h"
#include "node/keyspace/fields.h"
#include "proto/base/memory.h"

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

enum {
    /* A longer name has its weight in the digest at the end of the allocation. See digest.h. */
    MAX_REHASHED_NAME_SIZE = 256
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

static inline size_t key_size_for(size_t name_size, bool is_board)
{
    size_t size = offsetof(struct key, entry.name) + name_size + (is_board ? sizeof(uint32_t) : 0) +
                  (name_size > MAX_REHASHED_NAME_SIZE ? sizeof(uint64_t) : 0);
    return size > sizeof(struct key) ? size : sizeof(struct key);
}

/* Of its allocation. */
static inline size_t key_size(const struct key *key)
{
    return key_size_for(key->entry.name_size, (key->entry.tag & KEY_IS_BOARD) != 0);
}

static inline struct slice key_name(const struct key *key)
{
    return table_entry_name(&key->entry);
}

static inline struct key *key_of(struct table_entry *entry)
{
    return entry != NULL ? CONTAINER_OF(entry, struct key, entry) : NULL;
}
