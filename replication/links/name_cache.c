#include "replication/links/name_cache.h"

#include <errno.h>
#include <stdlib.h>

#include "proto/base/memory.h"
#include "replication/links/peer_set.h"

enum {
    REFRESH_MS = 200, /* from the end of one lookup to the next */
    MAX_NAMES = 4 * PEERS_MAX,
};

struct cached_name {
    struct lookup_events events;
    struct name_cache *cache;
    LIST_ENTRY(cached_name) siblings; /* the most recently used first */
    char *address;
    struct lookup *lookup; /* NULL unless one is under way */
    uint64_t refresh_ms;
    struct lookup_answer answer; /* the last good one, or else the last */
};

static void on_ended(struct lookup_events *events, const struct lookup_answer *answer)
{
    struct cached_name *name = CONTAINER_OF(events, struct cached_name, events);
    struct host *host = name->cache->host;
    name->lookup = NULL;
    name->refresh_ms = host->monotonic_ms(host) + REFRESH_MS;
    name->cache->has_news |= answer->count > 0 && name->answer.count == 0;
    if (answer->count > 0 || name->answer.count == 0)
        name->answer = *answer;
}

static void forget(struct cached_name *name)
{
    if (name->lookup != NULL)
        name->cache->network->cancel_lookup(name->lookup);
    LIST_REMOVE(name, siblings);
    free(name->address);
    free(name);
}

/* Takes its entry out of the list, or makes one. */
static struct cached_name *take_name(struct name_cache *cache, const char *address)
{
    size_t count = 0;
    for (struct cached_name *next, *each = LIST_FIRST(&cache->names); each != NULL; each = next) {
        next = LIST_NEXT(each, siblings);
        if (strcmp(each->address, address) == 0) {
            LIST_REMOVE(each, siblings);
            return each;
        }
        if (++count == MAX_NAMES)
            forget(each);
    }
    struct cached_name *name = must_malloc(sizeof *name);
    *name =
        (struct cached_name){.events = {on_ended}, .cache = cache, .address = must_strdup(address)};
    return name;
}

const char *name_cache_resolve(struct name_cache *cache, const char *address, struct error *why)
{
    struct host *host = cache->host;
    if (cache->network->is_numeric(address))
        return address;
    struct cached_name *name = take_name(cache, address);
    LIST_INSERT_HEAD(&cache->names, name, siblings);
    if (name->lookup == NULL && host->monotonic_ms(host) >= name->refresh_ms)
        name->lookup = cache->network->look_up(cache->network, address, &name->events);

    /* A name may have addresses at which nobody listens, so each attempt draws one anew. */
    const struct lookup_answer *answer = &name->answer;
    if (answer->count > 0)
        return answer->addresses[answer->count > 1 ? host->random(host) % answer->count : 0];
    if (answer->failure.text[0] != '\0')
        error_set(why, 0, "the lookup of its name failed: %s", answer->failure.text);
    else
        error_set(why, EINPROGRESS, "the lookup of its name has not been answered yet");
    return NULL;
}

void name_cache_release(struct name_cache *cache)
{
    for (struct cached_name *next, *each = LIST_FIRST(&cache->names); each != NULL; each = next) {
        next = LIST_NEXT(each, siblings);
        forget(each);
    }
}
