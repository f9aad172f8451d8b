/* What the two state files hold: the node's state, and which other files make up the store. Saving
 * it is the one atomic step of every change but a plain append. A file that it names must exist,
 * and one that it does not name means nothing. */
#pragma once

#include "replication/io/disk.h"
#include "replication/storage/state.h"

enum {
    MANIFEST_COPIES = 2,
};

struct manifest {
    uint64_t generation; /* counts the saves */
    struct store_state state;
    struct log_position snapshot; /* index 0 if there is none */
    uint64_t log_salt;            /* makes the segments of other nodes unreadable here */
    uint64_t first_segment;
    uint64_t next_segment; /* the log has the numbers from the first up to this one, exclusive */
    uint64_t sealed_end;   /* the last segment is known to have been whole up to this offset */
};

struct manifest_files {
    struct disk *disk;
    struct disk_file *files[MANIFEST_COPIES]; /* opened by the first save */
    bool usable[MANIFEST_COPIES];
    int older; /* the copy to overwrite first */
};

/* Reads the newer usable copy, or starts at generation 0 in an empty directory. Sets a note if the
 * other copy needs healing, which the next save does. Writes nothing. */
bool manifest_load(struct manifest_files *files, struct disk *disk, struct manifest *manifest,
                   struct error *note, struct error *error);

/* Makes one copy durable, then the other, so either one alone holds all that a caller was told. */
bool manifest_save(struct manifest_files *files, const struct manifest *manifest,
                   struct error *error);

void manifest_files_close(struct manifest_files *files);

/* Writes it under another name first, so one that exists and is not whole has been damaged. The
 * caller syncs the directory. */
bool state_file_replace(struct disk *disk, const char *name, struct slice bytes,
                        struct error *error);
