#include "replication/log/log.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/memory.h"
#include "proto/protobuf.h"

enum {
    SPARE_CACHE_BYTES = 16 << 20
};

static void extend_runs(struct log *log, struct log_position last)
{
    if (log->run_count == 0 || log->runs[log->run_count - 1].term != last.term)
        log->runs = must_realloc(log->runs, ++log->run_count * sizeof *log->runs);
    log->runs[log->run_count - 1] = (struct term_run){last.index, last.term};
    log->last = last;
}

static void drop_membership(struct log *log, int place)
{
    if (log->memberships[place] != NULL)
        entry_release(log->memberships[place]);
    log->memberships[place] = NULL;
}

void log_raise_commit(struct log *log, uint64_t index)
{
    assert(index <= log->last.index);
    log->commit_index = MAX(log->commit_index, index);
    if (log->memberships[1] != NULL && log->memberships[1]->index <= index) {
        drop_membership(log, 0);
        log->memberships[0] = log->memberships[1];
        log->memberships[1] = NULL;
    }
}

/* The founders' is committed from the start, and a leader adds one only once the one before is. */
static void add_membership(struct log *log, struct entry *entry)
{
    if (log->memberships[1] != NULL)
        log_raise_commit(log, log->memberships[1]->index);
    log->memberships[1] = entry_retain(entry);
    if (log->memberships[0] == NULL)
        log_raise_commit(log, entry->index);
}

static void start_from(struct log *log, const Wire__SnapshotHeader *snapshot)
{
    log->snapshot = log->last = (struct log_position){snapshot->index, snapshot->term};
    log->commit_index = snapshot->index;
    log->memberships[0] = entry_copy_of((struct log_position){snapshot->membership_index, 0},
                                        ENTRY_MEMBERSHIP, protobuf_slice(snapshot->membership));
}

void log_init(struct log *log, const struct store_contents *contents)
{
    *log = (struct log){.first_index = contents->first_index};
    if (contents->snapshot != NULL)
        start_from(log, snapshot_reader_header(contents->snapshot));
    for (size_t i = 0; i < contents->term_count; i++)
        extend_runs(log,
                    (struct log_position){contents->terms[i].last_index, contents->terms[i].term});
    for (size_t i = 0; i < contents->memberships.count; i++) {
        if (contents->memberships.items[i]->index > log->snapshot.index)
            add_membership(log, contents->memberships.items[i]);
    }
    log->durable_index = log->writing_index = log->last.index;
}

void log_release(struct log *log)
{
    /* Slots before the start no longer hold references. */
    while (log->cache.count > log->cache_start)
        entry_release(log->cache.items[--log->cache.count]);
    free(log->cache.items);
    free(log->runs);
    drop_membership(log, 0);
    drop_membership(log, 1);
    *log = (struct log){0};
}

uint64_t log_term_at(const struct log *log, uint64_t index)
{
    if (index == log->snapshot.index)
        return log->snapshot.term;
    if (index < log->first_index || index > log->last.index)
        return 0;
    size_t run = log->run_count - 1;
    while (run > 0 && log->runs[run - 1].last_index >= index)
        run--;
    return log->runs[run].term;
}

struct entry *log_cached(const struct log *log, uint64_t index)
{
    if (index > log->last.index || log->last.index - index >= log->cache.count - log->cache_start)
        return NULL;
    return log->cache.items[log->cache.count - 1 - (log->last.index - index)];
}

/* A write that is under way may be of the entries that go, so it no longer counts for them:
 * otherwise their replacements would be acknowledged before they were on disk. */
static void cut_after(struct log *log, uint64_t index)
{
    assert(index >= log->commit_index);
    while (log->cache.count > log->cache_start &&
           log->cache.items[log->cache.count - 1]->index > index) {
        log->cache_bytes -= entry_weight(log->cache.items[log->cache.count - 1]);
        entry_list_truncate(&log->cache, log->cache.count - 1);
    }
    if (log->memberships[1] != NULL && log->memberships[1]->index > index)
        drop_membership(log, 1);
    struct log_position last = log_position_at(log, index);
    while (log->run_count > 0 && log->runs[log->run_count - 1].last_index > index)
        log->run_count--;
    extend_runs(log, last);
    log->durable_index = MIN(log->durable_index, index);
    log->writing_index = MIN(log->writing_index, index);
}

void log_append(struct log *log, struct entry *entry)
{
    if (entry->index <= log->last.index)
        cut_after(log, entry->index - 1);
    assert(entry->index == log->last.index + 1 && entry->term >= log->last.term);
    extend_runs(log, (struct log_position){entry->index, entry->term});
    entry_list_add(&log->cache, entry);
    log->cache_bytes += entry_weight(entry);
    log->appended_bytes += entry_weight(entry);
    if (entry->kind == ENTRY_MEMBERSHIP)
        add_membership(log, entry);
}

void log_trim_cache(struct log *log, uint64_t wanted_index)
{
    uint64_t settled_index = MIN(log->durable_index, log->commit_index);
    for (; log->cache_start < log->cache.count; log->cache_start++) {
        struct entry *oldest = log->cache.items[log->cache_start];
        if (oldest->index > settled_index ||
            (oldest->index >= wanted_index && log->cache_bytes <= SPARE_CACHE_BYTES))
            break;
        log->cache_bytes -= entry_weight(oldest);
        entry_release(oldest);
    }
    if (log->cache_start > log->cache.count / 2) {
        log->cache.count -= log->cache_start;
        memmove(log->cache.items, log->cache.items + log->cache_start,
                log->cache.count * sizeof(struct entry *));
        log->cache_start = 0;
    }
}

bool log_is_congested(const struct log *log)
{
    return log->cache_bytes > CONGESTED_BYTES;
}

void log_compact(struct log *log, struct log_position snapshot, uint64_t first_index)
{
    assert(log_has(log, snapshot) && first_index <= snapshot.index + 1);
    log->snapshot = snapshot;
    log->first_index = MAX(log->first_index, first_index);
    size_t gone = 0;
    while (gone < log->run_count && log->runs[gone].last_index < log->first_index)
        gone++;
    log->run_count -= gone;
    memmove(log->runs, log->runs + gone, log->run_count * sizeof *log->runs);
}

void log_restart(struct log *log, const Wire__SnapshotHeader *snapshot)
{
    assert(snapshot->index > log->commit_index);
    uint64_t appended_bytes = log->appended_bytes;
    log_release(log);
    start_from(log, snapshot);
    log->first_index = snapshot->index + 1;
    log->durable_index = log->writing_index = snapshot->index;
    log->appended_bytes = appended_bytes;
}
