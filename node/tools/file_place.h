/* A file that a person has named, as the storage code sees it: a name on a disk. */
#pragma once

#include "replication/io/disk.h"

/* Returns the file's directory, for posix_disk_close(), and the rest of the path in `name`. */
struct disk *file_place_open(const char *path, const char **name, struct error *error);
