#include "node/scripting/microseconds.h"

#include <sys/param.h>

#include "node/keyspace/hash.h"
#include "replication/log_time.h"

/* A hash in the internal database, with one field of the same name. */
#define SEQUENCE "scripts:time"

enum {
    US_PER_MS = 1000,
    SINCE_VERSION = 2,
};

int64_t microseconds_next(struct microseconds *sequence, int64_t now_us)
{
    if (now_us < sequence->clock_us - (int64_t)REWIND_MIN_MS * US_PER_MS)
        *sequence = (struct microseconds){0};
    sequence->clock_us = MAX(sequence->clock_us, now_us);
    sequence->last_us = MAX(sequence->last_us + 1, now_us);
    return sequence->last_us;
}

static struct microseconds load(const struct key *key)
{
    uint64_t words[2] = {0};
    if (key != NULL) {
        struct field_place place = fields_find(&key->fields, slice_of(SEQUENCE));
        if (place.found && place.value.size == sizeof words)
            memcpy(words, place.value.data, sizeof words);
    }
    return (struct microseconds){(int64_t)le64toh(words[0]), (int64_t)le64toh(words[1])};
}

/* Asking for the time must not get a script refused for memory. */
static void save(struct database *store, struct key *key, struct microseconds sequence)
{
    uint64_t words[] = {htole64((uint64_t)sequence.clock_us), htole64((uint64_t)sequence.last_us)};
    bool begun = keyspace_begin_bounded(store->keyspace);
    hash_set(store, key != NULL ? key : database_add(store, slice_of(SEQUENCE), KEY_HASH),
             slice_of(SEQUENCE), (struct slice){(const char *)words, sizeof words});
    keyspace_end_bounded(store->keyspace, begun);
}

static int64_t draw(const struct call_context *context, struct keyspace *keyspace)
{
    int64_t log_time_us = MIN(keyspace->time_ms, INT64_MAX / 2 / US_PER_MS) * US_PER_MS;
    if (context->version < SINCE_VERSION)
        return MAX(log_time_us, context->clock_us / US_PER_MS * US_PER_MS);

    struct database *store = &keyspace->databases[INTERNAL_DATABASE];
    struct key *key = database_find(store, slice_of(SEQUENCE));
    struct microseconds logged = load(key);
    int64_t time_us = microseconds_next(&logged, log_time_us);
    if (!context->is_logged)
        return microseconds_next(context->microseconds, MAX(time_us, context->clock_us));
    save(store, key, logged);
    return time_us;
}

int64_t microseconds_of_run(struct call *call)
{
    struct call_context *context = call->context; /* each run has its own */
    if (context->run_time_us == 0)
        context->run_time_us = draw(context, call->database->keyspace);
    return context->run_time_us;
}
