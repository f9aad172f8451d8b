#include "node/keyspace/disposer.h"

#include <stdlib.h>

#include "node/keyspace/value_type.h"

enum {
    /* Giving memory back walks the allocator's free lists, so it waits for this much. */
    TRIM_BYTES = 64 << 20
};

struct disposer {
    struct host *host;     /* NULL once it has been destroyed */
    struct buffer waiting; /* of struct garbage */
    size_t untrimmed_bytes;

    /* These belong to the job, which is running unless `taken` is empty. */
    struct job job;
    struct buffer taken;
    bool trims;
};

void key_free(struct key *key)
{
    value_type_of(key)->release(key);
    free(key);
}

static void free_entry(void *unused, struct table_entry *entry)
{
    (void)unused;
    key_free(CONTAINER_OF(entry, struct key, entry));
}

void garbage_free(struct garbage garbage)
{
    if (garbage.key != NULL)
        key_free(garbage.key);
    table_clear(&garbage.keys, free_entry, NULL);
    zset_free(garbage.deadlines);
}

static void free_each(const struct buffer *list)
{
    const struct garbage *items = (const void *)list->data;
    for (size_t i = 0; i < list->size / sizeof *items; i++)
        garbage_free(items[i]);
}

static void run_job(struct job *job)
{
    const struct disposer *disposer = CONTAINER_OF(job, struct disposer, job);
    free_each(&disposer->taken);
    if (disposer->trims)
        memory_trim();
}

static void start_job(struct disposer *disposer)
{
    disposer->taken = disposer->waiting;
    disposer->waiting = (struct buffer){0};
    disposer->trims = disposer->untrimmed_bytes >= TRIM_BYTES;
    if (disposer->trims)
        disposer->untrimmed_bytes = 0;
    disposer->host->start_job(disposer->host, &disposer->job);
}

static void end_job(struct job *job)
{
    struct disposer *disposer = CONTAINER_OF(job, struct disposer, job);
    buffer_release(&disposer->taken);
    if (disposer->host == NULL)
        free(disposer);
    else if (disposer->waiting.size > 0)
        start_job(disposer);
}

struct disposer *disposer_create(struct host *host)
{
    struct disposer *disposer = must_malloc(sizeof *disposer);
    *disposer = (struct disposer){.host = host, .job = {.run = run_job, .done = end_job}};
    return disposer;
}

void disposer_destroy(struct disposer *disposer)
{
    free_each(&disposer->waiting);
    buffer_release(&disposer->waiting);
    disposer->host = NULL;
    if (disposer->taken.size == 0)
        free(disposer);
}

void disposer_add(struct disposer *disposer, struct garbage garbage, size_t bytes)
{
    buffer_append(&disposer->waiting, &garbage, sizeof garbage);
    disposer->untrimmed_bytes += bytes;
    if (disposer->taken.size == 0)
        start_job(disposer);
}
