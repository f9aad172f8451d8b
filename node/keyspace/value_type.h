/* What the keyspace and its snapshots need of each type of value. */
#pragma once

#include "node/keyspace/keyspace.h"
#include "node/keyspace/pack.h"

/* Where a value is saved. Each element goes whole into the buffer that begin_element returns. */
struct element_sink {
    struct buffer *(*begin_element)(struct element_sink *sink);
};

/* A value that is being loaded. */
struct value_loader {
    uint64_t sum; /* of the hashes of the elements so far */
    union {
        struct zset_builder zset;
    };
};

struct value_type {
    /* Takes the value off the keyspace's memory total, and returns its size in bytes. */
    size_t (*detach)(struct keyspace *keyspace, struct key *key);

    /* Frees a value that no keyspace counts any more, on any thread. */
    void (*release)(struct key *key);

    /* Writes the elements, and returns the sum of their hashes, computed afresh. */
    uint64_t (*save)(const struct key *key, struct element_sink *sink);

    /* A load that has begun is ended by end_load, even one that returns false, or cancel_load. */
    void (*begin_load)(struct keyspace *keyspace, struct value_loader *loader);
    bool (*load_element)(struct value_loader *loader, struct unpacker *in);
    bool (*end_load)(struct value_loader *loader, struct key *key);
    void (*cancel_load)(struct value_loader *loader);
};

extern const struct value_type sorted_set_type;

static inline const struct value_type *value_type_of(const struct key *key)
{
    static const struct value_type *const types[KEY_TYPE_COUNT] = {
        [KEY_SORTED_SET] = &sorted_set_type,
    };
    return types[key_type(key)];
}
