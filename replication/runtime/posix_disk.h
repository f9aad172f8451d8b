/* A data directory on the real file system. */
#pragma once

#include "replication/io/disk.h"

/* Makes the directory and its parents if need be, and locks it against other processes until it is
 * closed or this process dies. A directory that holds files and is not rankd's
 * is refused and left as it is. */
struct disk *posix_disk_open(const char *path, struct error *error);

/* Any directory that exists, as it is: it is neither made, checked nor locked. */
struct disk *posix_disk_visit(const char *path, struct error *error);

/* Visits the directory of a file that a person has named, and gives the rest of the path. */
struct disk *posix_disk_visit_parent(const char *path, const char **name, struct error *error);

/* For one that is being visited. Fails if another process has it open. */
bool posix_disk_check_unused(struct disk *disk, struct error *error);

void posix_disk_close(struct disk *disk);
