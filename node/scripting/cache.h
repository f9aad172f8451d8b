/* The scripts that this node has compiled lately. An image follows from the source alone, so no
 * write can tell whether its script was here. */
#pragma once

#include <sys/queue.h>

#include "node/scripting/lua/sandbox.h"
#include "node/scripting/store.h"

struct script {
    struct image image;
    bool has_flags; /* it starts with "#!lua" */
    bool no_writes;
    bool allows_oom;
    bool was_read; /* a read brought it, so reads may name it though the store lacks it */

    /* Private. */
    TAILQ_ENTRY(script) in_cache;
    struct table_entry entry;
};

struct script_cache {
    struct table scripts;
    TAILQ_HEAD(, script) by_use; /* the least recent first */
    size_t bytes;
};

void script_cache_init(struct script_cache *cache, uint64_t seed);
void script_cache_clear(struct script_cache *cache);

/* Returns NULL if it is not here. A script lasts until another is compiled. */
struct script *script_cache_find(struct script_cache *cache, const struct script_name *name);

/* For a script that is not here. On failure it returns NULL, and `error` is the reply. Either way,
 * `steps` is what it took. */
struct script *script_cache_compile(struct script_cache *cache, struct sandbox *sandbox,
                                    const struct script_name *name, struct slice source,
                                    uint64_t *steps, struct error *error);
