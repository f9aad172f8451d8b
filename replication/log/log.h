/* The log as it is in memory: the term of every entry, and the entries themselves only near the
 * end. It runs ahead of the disk, which the journal brings up to it. */
#pragma once

#include "replication/entry.h"
#include "replication/storage/store.h"

enum {
    CONGESTED_BYTES = 48 << 20
};

struct log {
    struct log_position snapshot; /* zeros if there is none */
    uint64_t first_index;         /* at most the snapshot's + 1 */
    struct log_position last;     /* the snapshot's if no entry follows it */
    uint64_t commit_index;        /* never goes back, and may be ahead of the disk */
    uint64_t durable_index;       /* the disk agrees up to here */
    uint64_t writing_index;       /* and up to here when the write under way has ended */
    uint64_t appended_bytes;      /* a running total */

    struct term_run *runs;
    size_t run_count;

    /* The last membership that is committed, and perhaps one that is not. */
    struct entry *memberships[2];

    /* The last entries, from items[cache_start] on. */
    struct entry_list cache;
    size_t cache_start;
    uint64_t cache_bytes;
};

void log_init(struct log *log, const struct store_contents *contents);
void log_release(struct log *log);

/* 0 if the log does not reach there, or no longer does. */
uint64_t log_term_at(const struct log *log, uint64_t index);

static inline bool log_has(const struct log *log, struct log_position position)
{
    return position.term != 0 && log_term_at(log, position.index) == position.term;
}

static inline struct log_position log_position_at(const struct log *log, uint64_t index)
{
    return (struct log_position){index, log_term_at(log, index)};
}

/* Both are NULL while the log is empty. */
static inline const struct entry *log_membership(const struct log *log)
{
    return log->memberships[log->memberships[1] != NULL];
}

static inline const struct entry *log_committed_membership(const struct log *log)
{
    return log->memberships[0];
}

/* NULL if the entry is only on disk. */
struct entry *log_cached(const struct log *log, uint64_t index);

/* Takes over the reference. An entry that is already at its index goes, with all after it. */
void log_append(struct log *log, struct entry *entry);

void log_raise_commit(struct log *log, uint64_t index);

/* Frees entries that are durable and committed, but keeps those from `wanted_index` on while they
 * take little memory. */
void log_trim_cache(struct log *log, uint64_t wanted_index);

/* True while so much waits for the disk or for a majority that nothing should be added. */
bool log_is_congested(const struct log *log);

/* Notes a snapshot of entries that this log has, and forgets those before `first_index`. */
void log_compact(struct log *log, struct log_position snapshot, uint64_t first_index);

/* Replaces the whole log by a snapshot that is durable. */
void log_restart(struct log *log, const Wire__SnapshotHeader *snapshot);
