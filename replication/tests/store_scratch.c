#include "replication/tests/store_scratch.h"

#include <assert.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/base/buffer.h"

char *scratch_create(void)
{
    const char *parent = getenv("TMPDIR");
    struct buffer path = {0};
    buffer_printf(&path, "%s/rankd-store-XXXXXX", parent ? parent : "/tmp");
    char *created = mkdtemp(path.data);
    assert(created);
    return created;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void scratch_remove(char *path)
{
    nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    free(path);
}
