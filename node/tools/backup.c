/* A backup is a snapshot file that a node has just taken. It is fetched piece by piece, so the tool
 * sets the pace, and gets its name only when all of it is on disk and has been read back. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "node/cli/subcommands.h"
#include "node/tools/login.h"
#include "node/tools/terminal.h"
#include "proto/base/entropy.h"
#include "replication/runtime/posix_disk.h"
#include "replication/storage/files.h"
#include "replication/storage/snapshot_file.h"

struct backup {
    const struct settings *settings;
    struct access access;
    struct remote *node;
    struct disk *disk;
    const char *name;
    struct file_name draft;
    struct file_writer download;
    struct interruption interruption;
    struct progress_line progress;
};

/* A large snapshot takes longer than the timeout, which is for a node that has stopped working. */
static bool node_is_alive(const struct backup *backup, struct error *error)
{
    struct remote *second = login_connect(&backup->access, backup->settings->node, NULL, error);
    bool is_alive = second != NULL;
    remote_close(second);
    return is_alive;
}

static bool take_snapshot(struct backup *backup, struct error *error)
{
    progress_line_show(&backup->progress, "waiting for the node to take a snapshot");
    for (struct retries retries = {0}; !node_pass_entry(backup->node, error);) {
        if (!retries_allow(&retries, &backup->access, error))
            return false;
    }
    buffer_printf(&backup->node->out, "RAFT SNAPSHOT\r\n");
    while (remote_expect(backup->node, REDIS_REPLY_STATUS, error) == NULL) {
        if (error->code != ETIMEDOUT || !node_is_alive(backup, error))
            return false;
    }
    return true;
}

static bool ask_for_piece(struct backup *backup, uint64_t offset, struct error *error)
{
    buffer_printf(&backup->node->out, "RAFT FETCH %" PRIu64 "\r\n", offset);
    return remote_flush(backup->node, error);
}

/* Asks for the next piece before it writes this one. */
static bool take_piece(struct backup *backup, uint64_t *offset, uint64_t *size, struct error *error)
{
    redisReply *reply = remote_expect(backup->node, REDIS_REPLY_ARRAY, error);
    if (reply == NULL)
        return false;
    if (!reply_is_pair(reply, REDIS_REPLY_INTEGER, REDIS_REPLY_STRING) ||
        reply->element[1]->len == 0)
        return error_set(error, EPROTO, "%s sent no piece of a snapshot", backup->settings->node);
    *size = (uint64_t)reply->element[0]->integer;
    *offset += reply->element[1]->len;
    if (*offset < *size && !ask_for_piece(backup, *offset, error))
        return false;
    file_writer_add(&backup->download, reply_bytes(reply->element[1]));
    return file_writer_check(&backup->download, error);
}

static bool fetch(struct backup *backup, struct error *error)
{
    struct retries retries = {0};
    for (uint64_t offset = 0, size = 1; offset < size;) {
        if (offset == 0 && !ask_for_piece(backup, 0, error))
            return false;
        if (!take_piece(backup, &offset, &size, error) &&
            (offset > 0 || !retries_allow(&retries, &backup->access, error)))
            return false;
        progress_line_show(&backup->progress, "copied %s of %s", size_text(offset).text,
                           size_text(size).text);
    }
    return true;
}

static bool publish(struct backup *backup, const struct snapshot_reader *copy, struct error *error)
{
    interruption_end(&backup->interruption);
    if (!disk_rename(backup->disk, backup->draft.text, backup->name, error)) {
        file_discard(backup->disk, backup->draft.text);
        return false;
    }
    if (!disk_sync_directory(backup->disk, error))
        return false;
    const Wire__SnapshotHeader *header = snapshot_reader_header(copy);
    progress_line_clear(&backup->progress);
    printf("Wrote %s (%s): the data as of %s, at log index %" PRIu64 ".\n", backup->settings->path,
           size_text(snapshot_reader_file_size(copy)).text, time_text(header->time_ms).text,
           header->index);
    return true;
}

/* The draft comes first, so that a bad path costs the node nothing. */
static bool copy(struct backup *backup, struct error *error)
{
    file_writer_start(&backup->download, backup->disk, backup->draft.text);
    if (!file_writer_check(&backup->download, error))
        return false;
    backup->node = login_connect(&backup->access, backup->settings->node, NULL, error);
    if (backup->node == NULL || !take_snapshot(backup, error) || !fetch(backup, error)) {
        file_writer_abandon(&backup->download);
        return false;
    }
    struct snapshot_reader *reader = snapshot_download_finish(&backup->download, error);
    bool ok = reader != NULL
                  ? publish(backup, reader, error)
                  : error_wrap(error, "the copy from %s is no good", backup->settings->node);
    snapshot_reader_close(reader);
    return ok;
}

static bool copy_unless_interrupted(struct backup *backup, struct error *error)
{
    (void)snprintf(backup->draft.text, sizeof backup->draft.text, ".rankd-backup.%08x.partial",
                   (unsigned)entropy_draw());
    struct buffer draft_path = {0};
    buffer_printf(&draft_path, "%s/%s", backup->disk->path, backup->draft.text);
    backup->interruption.consequence = "no backup was written";
    backup->interruption.draft_path = draft_path.data;
    interruption_watch(&backup->interruption);
    bool ok = copy(backup, error);
    interruption_end(&backup->interruption);
    buffer_release(&draft_path);
    return ok;
}

bool backup_run(const struct settings *settings, struct error *error)
{
    struct stat existing;
    if (lstat(settings->path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return error_set(error, 0, "%s is not a regular file, so a backup cannot replace it",
                         settings->path);
    struct backup backup = {.settings = settings};
    backup.disk = posix_disk_visit_parent(settings->path, &backup.name, error);
    if (backup.disk == NULL)
        return false;
    bool ok =
        login_load(&backup.access, settings, error) && copy_unless_interrupted(&backup, error);
    progress_line_clear(&backup.progress);
    remote_close(backup.node);
    access_release(&backup.access);
    posix_disk_close(backup.disk);
    return ok;
}
