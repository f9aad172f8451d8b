#include <stdio.h>

#include "node/cli/subcommands.h"
#include "replication/runtime/posix_disk.h"
#include "replication/storage/store.h"

bool init_directory(const char *path, struct error *error)
{
    struct disk *disk = posix_disk_open(path, error);
    if (disk == NULL)
        return false;
    bool ok = store_permit_founding(disk, error);
    posix_disk_close(disk);
    return ok;
}

bool init_run(const struct settings *settings, struct error *error)
{
    if (!init_directory(settings->directory, error))
        return false;
    printf("The node that starts in %s will found a new cluster.\n", settings->directory);
    return true;
}
