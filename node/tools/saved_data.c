#include "node/tools/saved_data.h"

#include <errno.h>
#include <sys/stat.h>

#include "proto/protobuf.h"
#include "replication/runtime/posix_disk.h"

static bool open_directory(struct saved_data *saved, struct error *error)
{
    saved->disk = posix_disk_visit(saved->path, error);
    if (saved->disk != NULL)
        saved->store = store_examine(saved->disk, &saved->contents, error);
    return saved->store != NULL;
}

static bool open_backup(struct saved_data *saved, struct error *error)
{
    const char *name;
    saved->disk = posix_disk_visit_parent(saved->path, &name, error);
    if (saved->disk != NULL)
        saved->contents.snapshot = snapshot_reader_open(saved->disk, name, error);
    return saved->contents.snapshot != NULL;
}

bool saved_data_open(struct saved_data *saved, const char *path, struct error *error)
{
    *saved = (struct saved_data){.path = path};
    struct stat status;
    if (stat(path, &status) < 0)
        return error_set(error, errno, "cannot open %s: %s", path, strerror(errno));
    saved->is_directory = S_ISDIR(status.st_mode);
    if (!saved->is_directory && !S_ISREG(status.st_mode))
        return error_set(error, 0, "%s is neither a regular file nor a directory", path);
    if (!(saved->is_directory ? open_directory : open_backup)(saved, error))
        return false;

    const struct store_contents *contents = &saved->contents;
    if (contents->snapshot != NULL) {
        const Wire__SnapshotHeader *header = snapshot_reader_header(contents->snapshot);
        saved->last = saved->snapshot = (struct log_position){header->index, header->term};
    }
    if (contents->term_count > 0) {
        struct term_run run = contents->terms[contents->term_count - 1];
        saved->last = (struct log_position){run.last_index, run.term};
    }
    return true;
}

void saved_data_close(struct saved_data *saved)
{
    store_contents_release(&saved->contents);
    if (saved->store != NULL)
        store_close(saved->store);
    if (saved->disk != NULL)
        posix_disk_close(saved->disk);
}

bool saved_data_membership(const struct saved_data *saved, struct membership *membership,
                           struct error *error)
{
    const struct entry_list *entries = &saved->contents.memberships;
    const struct entry *last = entries->count > 0 ? entries->items[entries->count - 1] : NULL;
    membership_clear(membership);
    if (last != NULL && last->index > saved->snapshot.index)
        return membership_decode(entry_payload(last), membership, error);
    return saved->contents.snapshot == NULL ||
           membership_decode(
               protobuf_slice(snapshot_reader_header(saved->contents.snapshot)->membership),
               membership, error);
}
