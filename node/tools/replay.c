#include "node/tools/replay.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "node/server/log.h"
#include "node/server/node.h"
#include "replication/mail.h"
#include "replication/runtime/loop_host.h"

enum {
    READ_SIZE = 1 << 20
};

struct replay {
    struct node_owner owner;
    uv_loop_t loop; /* for the jobs that free large values */
    struct loop_host host;
    struct node *node;
    struct applier *applier;
    struct mail_queue inbox;
    struct progress_line progress;
    bool stopped;
    bool failed;
    struct error failure;
};

static void on_stopped(struct node_owner *owner, const struct error *error)
{
    struct replay *replay = CONTAINER_OF(owner, struct replay, owner);
    replay->stopped = true;
    replay->failed = error != NULL;
    if (error != NULL)
        replay->failure = *error;
}

/* Of all that the applier asks, only its requests to stop need an answer. */
static void take_turn(struct replay *replay)
{
    struct mail_queue outbox = {0};
    applier_turn(replay->applier, &replay->inbox, &outbox);
    for (struct mail *mail; (mail = mail_pop(&outbox)) != NULL; mail_free(mail)) {
        if (mail->kind == MAIL_STEP_DOWN)
            mail_post(&replay->inbox, MAIL_STEPPED_DOWN);
        else if (mail->kind == MAIL_STOP)
            mail_post(&replay->inbox, MAIL_STOPPED);
    }
    uv_run(&replay->loop, UV_RUN_NOWAIT);
}

static void apply_through(struct replay *replay, uint64_t index)
{
    while (!replay->stopped && applier_status(replay->applier)->applied_index < index) {
        take_turn(replay);
        progress_line_show(&replay->progress, "loaded %s, at log index %" PRIu64,
                           size_text(keyspace_memory(replay_keyspace(replay))).text,
                           applier_status(replay->applier)->applied_index);
    }
}

static bool apply_log(struct replay *replay, struct saved_data *saved, struct error *error)
{
    struct entry_list entries = {0};
    bool ok = true;
    for (uint64_t index = saved->snapshot.index;
         ok && !replay->stopped && index < saved->last.index;) {
        ok = store_read(saved->store, index + 1, saved->last.index, READ_SIZE, &entries, error);
        for (size_t i = 0; i < entries.count; i++)
            mail_post(&replay->inbox, MAIL_COMMITTED)->entry = entry_retain(entries.items[i]);
        index += entries.count;
        entry_list_truncate(&entries, 0);
        apply_through(replay, index);
    }
    entry_list_release(&entries);
    return ok;
}

static bool load(struct replay *replay, struct saved_data *saved, struct error *error)
{
    if (saved->contents.snapshot != NULL) {
        mail_post(&replay->inbox, MAIL_LOAD)->snapshot = saved->contents.snapshot;
        saved->contents.snapshot = NULL;
        apply_through(replay, saved->snapshot.index);
    }
    bool ok = apply_log(replay, saved, error);
    /* A node says only as it stops that it could not apply an entry. */
    node_stop(replay->node);
    while (!replay->stopped)
        take_turn(replay);
    progress_line_clear(&replay->progress);
    if (ok && replay->failed)
        *error = replay->failure;
    return ok && !replay->failed;
}

struct replay *replay_run(struct saved_data *saved, struct error *error)
{
    memory_tune();
    struct replay *replay = must_calloc(1, sizeof *replay);
    int status = uv_loop_init(&replay->loop);
    if (status < 0) {
        free(replay);
        error_set(error, -status, "cannot make an event loop: %s", uv_strerror(status));
        return NULL;
    }
    loop_host_init(&replay->host, &replay->loop, log_line);
    replay->owner.stopped = on_stopped;
    replay->node = node_create(&(struct node_options){0}, &replay->owner);
    replay->applier = applier_create(&(struct applier_options){.snapshot_log_size = UINT64_MAX},
                                     &replay->host.host, NULL, node_machine(replay->node));
    node_start(replay->node, &replay->host.host, replay->applier);
    if (load(replay, saved, error))
        return replay;
    replay_destroy(replay);
    return NULL;
}

void replay_destroy(struct replay *replay)
{
    if (replay == NULL)
        return;
    uv_run(&replay->loop, UV_RUN_DEFAULT);
    mail_free_all(&replay->inbox);
    applier_destroy(replay->applier);
    node_destroy(replay->node);
    uv_loop_close(&replay->loop);
    free(replay);
}

struct keyspace *replay_keyspace(struct replay *replay)
{
    return node_keyspace(replay->node);
}

int64_t replay_time_ms(const struct replay *replay)
{
    return applier_status(replay->applier)->log_time_ms;
}

uint32_t replay_cluster_version(const struct replay *replay)
{
    return applier_status(replay->applier)->cluster_version;
}

static void count_elements(void *argument, const struct key *key)
{
    *(size_t *)argument += key_count(key);
}

struct short_text replay_summary(struct replay *replay, unsigned first, unsigned last)
{
    size_t keys = 0;
    size_t elements = 0;
    for (unsigned number = first; number <= last; number++) {
        const struct database *database = &replay_keyspace(replay)->databases[number];
        keys += database_size(database);
        database_scan(database, 0, SIZE_MAX, count_elements, &elements);
    }
    return short_text("%zu key%s with %zu %s", keys, plural(keys), elements,
                      elements == 1 ? "member or field" : "members and fields");
}
