/* The durable record of a repair, in a file beside the store, and the setting aside of a store.
 *
 * A directory that has a marker, even an unreadable one, has been in a cluster or has heard of one,
 * and so never founds another. The marker stays when the repair is over. */
#pragma once

#include "replication/membership.h"
#include "replication/storage/files.h"

/* The values are stored. */
enum repair_stage {
    REPAIR_OVER = 0,    /* any store in the directory is the node's own */
    REPAIR_WAITING = 1, /* the old store is untouched, and the old id may still be a member */
    REPAIR_MOVING = 2,  /* the old id has been removed, and some files may have moved */
};

struct repair_marker {
    bool exists;
    enum repair_stage stage;
    char name[NODE_NAME_MAX + 1];
    uint64_t new_id;
    uint64_t old_id;       /* 0 if both state files are lost */
    uint64_t joined_index; /* of the old id */
    int64_t differed_ms;   /* the Unix time of the last repair for data that differed, or 0 */
};

bool repair_marker_load(struct disk *disk, struct repair_marker *marker, struct error *error);
bool repair_marker_save(struct disk *disk, struct repair_marker *marker, struct error *error);

/* The subdirectory for the files that this repair sets aside. */
struct file_name repair_marker_folder(const struct repair_marker *marker);

/* Takes the marker through REPAIR_MOVING to REPAIR_OVER, and moves every file of the store in
 * between. After a crash it can be called again, and no file is lost. */
bool repair_marker_set_aside(struct disk *disk, struct repair_marker *marker, struct error *error);
