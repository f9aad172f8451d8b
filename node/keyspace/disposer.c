#include "node/keyspace/disposer.h"

#include <stdlib.h>

#include "node/keyspace/value_type.h"

enum {
    /* Giving memory back walks the allocator's free lists, so it waits for this much. */
    TRIM_BYTES = 64 << 20,

    /* Below this, freeing a value takes about as long as waking a thread to do it. */
    LARGE_VALUE_BYTES = 256 << 10,

    MAX_REGROWTH_BYTES = 16 << 20,
};

struct disposer {
    struct host *host;     /* NULL once it has been destroyed */
    struct buffer waiting; /* of struct garbage */
    size_t waiting_bytes;
    size_t least_total_bytes; /* of that and the data together, since it began to wait */
    size_t freed_bytes;       /* by the end of this job, and not yet given back */

    /* The job's work. It is running while there is either. */
    struct job job;
    struct buffer taken;
    struct idle_piece *idle;
    size_t job_bytes;
};

static void key_free(struct key *key)
{
    value_type_of(key)->release(key);
    key_deallocate(key);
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

static bool is_busy(const struct disposer *disposer)
{
    return disposer->taken.size > 0 || disposer->idle != NULL;
}

static void run_job(struct job *job)
{
    const struct disposer *disposer = CONTAINER_OF(job, struct disposer, job);
    if (disposer->idle != NULL)
        memory_give_back(disposer->idle);
    free_each(&disposer->taken);
}

static void start_job(struct disposer *disposer)
{
    disposer->job_bytes = disposer->waiting_bytes;
    if (disposer->freed_bytes >= TRIM_BYTES) {
        disposer->job_bytes += disposer->freed_bytes;
        disposer->idle = memory_claim_idle(disposer->freed_bytes);
        disposer->freed_bytes = 0;
    }
    disposer->taken = disposer->waiting;
    disposer->waiting = (struct buffer){0};
    disposer->freed_bytes += disposer->waiting_bytes;
    disposer->waiting_bytes = 0;
    if (is_busy(disposer))
        host_start_job(disposer->host, &disposer->job);
}

static void end_job(struct job *job)
{
    struct disposer *disposer = CONTAINER_OF(job, struct disposer, job);
    buffer_release(&disposer->taken);
    disposer->idle = NULL;
    if (disposer->host == NULL)
        free(disposer);
    else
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
    if (!is_busy(disposer))
        free(disposer);
}

void disposer_add(struct disposer *disposer, struct garbage garbage)
{
    if (garbage.key != NULL && garbage.bytes < LARGE_VALUE_BYTES) {
        key_free(garbage.key);
        return;
    }
    if (!disposer_has_waiting(disposer))
        disposer->least_total_bytes = SIZE_MAX;
    buffer_append(&disposer->waiting, &garbage, sizeof garbage);
    disposer->waiting_bytes += garbage.bytes;
    if (!is_busy(disposer))
        start_job(disposer);
}

bool disposer_has_waiting(const struct disposer *disposer)
{
    return disposer->waiting.size > 0;
}

void disposer_keep_up(struct disposer *disposer, size_t data_bytes)
{
    size_t total_bytes = data_bytes + disposer->waiting_bytes;
    if (total_bytes < disposer->least_total_bytes)
        disposer->least_total_bytes = total_bytes;
    if (total_bytes - disposer->least_total_bytes < MAX_REGROWTH_BYTES)
        return;
    free_each(&disposer->waiting);
    buffer_release(&disposer->waiting);
    disposer->waiting_bytes = 0;
}

size_t disposer_bytes(const struct disposer *disposer)
{
    return disposer->waiting_bytes + disposer->job_bytes;
}
