/* What peers' names last resolved to. Nobody waits for a lookup: a name that is in use is looked up
 * again in the background, and its last good answer serves until there is a better one. So a slow
 * or dead nameserver keeps a node only from peers that it has never resolved. */
#pragma once

#include <sys/queue.h>

#include "replication/io/host.h"
#include "replication/io/network.h"

/* All zeros but for the first two is an empty one. */
struct name_cache {
    struct host *host;
    struct network *network;
    LIST_HEAD(, cached_name) names;
    bool has_news; /* a name has got its first answer; for the user to clear */
};

/* Gives the numbers to dial for `address`, valid until the next event. If there are none yet, it
 * returns NULL and says why, with EINPROGRESS while the first lookup is under way. */
const char *name_cache_resolve(struct name_cache *cache, const char *address, struct error *why);

void name_cache_release(struct name_cache *cache);
