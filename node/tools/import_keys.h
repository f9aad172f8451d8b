/* What the two ends of an import hand each other. */
#pragma once

#include <stdint.h>

#include "node/tools/terminal.h"

struct import_key {
    struct slice name;
    bool is_hash; /* or else a sorted set */
};

/* Some keys of one database. */
struct import_keys {
    struct import_key *items;
    size_t count;
};

/* A count of keys, and the first of them, for a report. */
struct key_tally {
    uint64_t count;
    struct short_text example;
};

static inline void key_tally_add(struct key_tally *tally, struct slice name)
{
    if (tally->count++ == 0)
        tally->example = quoted_text(name);
}
