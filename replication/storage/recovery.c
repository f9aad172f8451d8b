/* The writes are replayed in order until one is not whole. What that means depends on what else is
 * known, since a write starts only after the one before it has been synced:
 *
 *   The write lies                        Marks from there on   So it was       Verdict
 *   ------------------------------------  --------------------  --------------  ---------------
 *   before the end that the next segment  any                   synced          refuse
 *     or the manifest records
 *   past that                             of a later write      synced          refuse
 *   past that                             of that write only    perhaps synced  drop and report
 *   past that                             none                  never synced    the log ends here
 *
 * The last row holds because every write has marks in two sectors. */
#include "replication/storage/recovery.h"

#include <errno.h>
#include <inttypes.h>

#include "replication/storage/files.h"

struct replay {
    struct recovery *result;
    struct disk *disk;
    const struct manifest *manifest;
    struct buffer *notes;
    struct segment_reader reader;
    struct segment_write write;
};

static uint64_t replayed_end(const struct replay *replay)
{
    return log_index_last_segment(&replay->result->log)->end;
}

static bool collect_memberships(struct replay *replay, struct error *error)
{
    const struct segment_write *write = &replay->write;
    struct entry_list *list = &replay->result->memberships;
    while (list->count > 0 && list->items[list->count - 1]->index >= write->mark.first_index)
        entry_list_truncate(list, list->count - 1);
    for (size_t i = 0; i < segment_write_count(write); i++) {
        const struct entry_place *place = &segment_write_places(write)[i];
        if (place->kind != ENTRY_MEMBERSHIP)
            continue;
        struct entry *entry =
            segment_read_entry(&replay->reader, place->offset, write->mark.first_index + i, error);
        if (!entry)
            return false;
        entry_list_add(list, entry);
    }
    return true;
}

static bool accept_write(struct replay *replay, struct error *error)
{
    struct log_index *log = &replay->result->log;
    const struct segment_mark *mark = &replay->write.mark;
    if (log->first_index != log->next_index && mark->first_index > log->next_index)
        return file_reader_reject(&replay->reader.input, mark->offset,
                                  "the entries before this write are missing", error);
    log_index_add_write(log, &replay->write);
    return collect_memberships(replay, error);
}

static bool replay_sealed(struct replay *replay, uint64_t end, struct error *error)
{
    while (replayed_end(replay) < end)
        if (!segment_read_write(&replay->reader, replayed_end(replay), &replay->write, error) ||
            !accept_write(replay, error))
            return false;
    return replayed_end(replay) == end ||
           file_reader_reject(&replay->reader.input, end, "a write should end there", error);
}

/* The last three rows of the table. `flaw` says why there is no whole write at the log's end. */
static bool judge_end(struct replay *replay, const struct error *flaw, struct error *error)
{
    uint64_t end = replayed_end(replay);
    struct segment_mark mark;
    if (!segment_find_last_mark(&replay->reader, end, segment_stamp(replay->manifest), &mark,
                                error))
        return false;
    if (mark.offset > end) {
        *error = *flaw;
        return false;
    }
    if (mark.offset == end) {
        replay->result->torn_tail = mark.last;
        buffer_printf(replay->notes,
                      "%s%s; dropped this last write, of entries %" PRIu64 " to %" PRIu64
                      ", which a crash may have cut short",
                      replay->notes->size > 0 ? "; " : "", flaw->text, mark.first_index,
                      mark.last.index);
    }
    return true;
}

static bool replay_unsealed(struct replay *replay, struct error *error)
{
    uint64_t stamp = segment_stamp(replay->manifest);
    struct error flaw;
    while (segment_read_write(&replay->reader, replayed_end(replay), &replay->write, &flaw)) {
        uint64_t offset = replay->write.mark.offset;
        if (replay->write.mark.stamp != stamp) {
            file_reader_reject(&replay->reader.input, offset, "a write is out of date", &flaw);
            break;
        }
        replay->result->unsealed_offset = offset;
        if (!accept_write(replay, error))
            return false;
    }
    if (flaw.code == EBADMSG)
        return judge_end(replay, &flaw, error);
    *error = flaw;
    return false;
}

/* The offset up to which a segment is known to have been whole. */
static bool find_sealed_end(const struct replay *replay, uint64_t number, uint64_t *end,
                            struct error *error)
{
    *end = replay->manifest->sealed_end;
    if (number + 1 == replay->manifest->next_segment)
        return true;
    struct segment_reader next;
    if (!segment_reader_open(&next, replay->disk, replay->manifest, number + 1, error))
        return false;
    if (next.input.end > SEGMENT_HEADER_SIZE)
        next.input.end = SEGMENT_HEADER_SIZE;
    struct segment_header header = {0};
    bool ok = segment_read_header(&next, &header, error);
    *end = header.previous_end;
    segment_reader_close(&next);
    return ok;
}

static bool replay_segment(struct replay *replay, uint64_t number, struct error *error)
{
    struct file_reader *input = &replay->reader.input;
    struct segment_header header;
    if (!segment_read_header(&replay->reader, &header, error))
        return false;
    if (input->end < header.size)
        return file_reader_reject(input, input->end, "the file is cut short", error);
    input->end = header.size;
    log_index_add_segment(&replay->result->log, number, header.size);

    uint64_t sealed_end;
    if (!find_sealed_end(replay, number, &sealed_end, error) ||
        !replay_sealed(replay, sealed_end, error))
        return false;
    return number + 1 < replay->manifest->next_segment || replay_unsealed(replay, error);
}

static bool replay_log(struct replay *replay, struct error *error)
{
    const struct manifest *manifest = replay->manifest;
    bool ok = true;
    for (uint64_t number = manifest->first_segment; ok && number < manifest->next_segment;
         number++) {
        ok = segment_reader_open(&replay->reader, replay->disk, manifest, number, error) &&
             replay_segment(replay, number, error);
        segment_reader_close(&replay->reader);
    }
    segment_write_release(&replay->write);
    return ok;
}

/* Adopting a snapshot drops a log that disagrees in the same step, so no crash can cause this. */
static bool join_log_to_snapshot(struct log_index *log, struct disk *disk,
                                 const struct manifest *manifest, struct error *error)
{
    struct log_position snapshot = manifest->snapshot;
    if (log->first_index == log->next_index)
        log_index_restart(log, snapshot.index + 1);
    if (log->first_index == snapshot.index + 1 || log_index_contains(log, snapshot))
        return true;
    struct file_name name = segment_file_name(manifest->first_segment);
    return file_damaged(disk, name.text, 0, "the log does not go on from the snapshot", error);
}

/* Checks that it is the one that the manifest names. */
static struct snapshot_reader *open_snapshot(struct disk *disk, const struct manifest *manifest,
                                             struct error *error)
{
    struct file_name name = snapshot_file_name(manifest->snapshot.index);
    struct snapshot_reader *reader = snapshot_reader_open(disk, name.text, error);
    if (!reader)
        return NULL;
    const Wire__SnapshotHeader *header = snapshot_reader_header(reader);
    if (header->index != manifest->snapshot.index || header->term != manifest->snapshot.term) {
        file_damaged(disk, name.text, 0, "it is not the snapshot that this node adopted", error);
        snapshot_reader_close(reader);
        return NULL;
    }
    snapshot_reader_advise_recovery(reader);
    return reader;
}

bool recovery_run(struct recovery *recovery, struct disk *disk, const struct manifest *manifest,
                  struct buffer *notes, struct error *error)
{
    *recovery = (struct recovery){0};
    if (manifest->snapshot.index > 0) {
        recovery->snapshot = open_snapshot(disk, manifest, error);
        if (!recovery->snapshot)
            return false;
    }
    struct replay replay = {.result = recovery, .disk = disk, .manifest = manifest, .notes = notes};
    return replay_log(&replay, error) &&
           join_log_to_snapshot(&recovery->log, disk, manifest, error);
}
