#include "node/tools/file_place.h"

#include <libgen.h>
#include <stdlib.h>

#include "proto/base/memory.h"
#include "replication/runtime/posix_disk.h"

struct disk *file_place_open(const char *path, const char **name, struct error *error)
{
    const char *slash = strrchr(path, '/');
    *name = slash != NULL ? slash + 1 : path;
    if ((*name)[0] == '\0' || strlen(*name) > DISK_NAME_MAX) {
        error_set(error, 0, "'%s' does not end in a file's name of 1 to %d bytes", path,
                  DISK_NAME_MAX);
        return NULL;
    }
    char *copy = must_strdup(path);
    struct disk *disk = posix_disk_visit(dirname(copy), error);
    free(copy);
    return disk;
}
