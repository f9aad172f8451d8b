/* The files that are not part of the store: spares, which wait to become segments, and garbage,
 * which waits to be removed. A sync costs half as much when it overwrites blocks that have been
 * written before, so a spare is a retired segment or, if there is none, a file full of zeros. */
#pragma once

#include "replication/storage/files.h"

struct spares {
    struct disk *disk;
    uint64_t segment_size;
    struct buffer ready;   /* of struct file_name */
    struct buffer garbage; /* the same */
    uint64_t next_number;
    size_t max_ready;
    size_t demand; /* segments that the log has started since the last trimming */
    bool stalled;  /* making one failed, and nothing has changed since */
};

/* Notes that the log starts a segment of at least `size` bytes, and gives up a spare for it if
 * there is one that large. */
bool spares_take(struct spares *spares, uint64_t size, struct file_name *name);

/* Takes a segment that the manifest no longer names. */
void spares_retire(struct spares *spares, struct file_name name, uint64_t size);

/* Keeps as many spares as the log has asked for since the last call, and at least one. */
void spares_trim(struct spares *spares);

void spares_add_garbage(struct spares *spares, struct file_name name);

/* Slow housekeeping that commits should not wait for: writing out a spare segment, removing files.
 * Only its run may go on at the same time as other calls. There is one chore at a time. */
struct store_chore *spares_next_chore(struct spares *spares);
void store_chore_run(struct store_chore *chore);
void store_chore_finish(struct store_chore *chore); /* frees it; no I/O */

void spares_release(struct spares *spares);

/* Makes a synced file of zeros, or leaves no file. */
bool spare_create(struct disk *disk, const char *name, uint64_t size, struct error *error);
