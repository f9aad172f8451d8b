/* One entry of the replicated log. It never changes once it is filled in, and is counted, so that
 * the disk, the peer links and the state machine share one copy across threads. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "proto/base/buffer.h"

/* The values are stored, and sent to peers. */
enum entry_kind {
    ENTRY_BATCH = 1,      /* payload: a Batch */
    ENTRY_NO_OP = 2,      /* no payload: a new leader's first entry */
    ENTRY_MEMBERSHIP = 3, /* payload: a Membership */
};

enum {
    ENTRY_MAX_SIZE = 160 << 20
};

struct log_position {
    uint64_t index;
    uint64_t term;
};

/* Raft's order on logs, by their last entries. */
static inline bool log_position_before(struct log_position a, struct log_position b)
{
    return a.term != b.term ? a.term < b.term : a.index < b.index;
}

/* Consecutive entries of one term. */
struct term_run {
    uint64_t last_index;
    uint64_t term;
};

struct entry {
    uint64_t index;
    uint64_t term;
    enum entry_kind kind;
    uint32_t size;
    atomic_uint references;
    char data[];
};

/* Returns an entry with one reference, whose `size` bytes of data the caller fills in. */
struct entry *entry_create(struct log_position position, enum entry_kind kind, size_t size);
struct entry *entry_copy_of(struct log_position position, enum entry_kind kind, struct slice data);
struct entry *entry_retain(struct entry *entry);
void entry_release(struct entry *entry);

static inline struct slice entry_payload(const struct entry *entry)
{
    return (struct slice){entry->data, entry->size};
}

/* What an entry counts for in queues and in the log: its size and about what surrounds it. */
static inline uint64_t entry_weight(const struct entry *entry)
{
    return (uint64_t)entry->size + 256;
}

/* Entries in order, holding a reference to each. All zeros is an empty list. */
struct entry_list {
    struct entry **items;
    size_t count;
    size_t capacity;
};

/* Takes over the caller's reference. */
void entry_list_add(struct entry_list *list, struct entry *entry);
void entry_list_truncate(struct entry_list *list, size_t count);
void entry_list_release(struct entry_list *list);
