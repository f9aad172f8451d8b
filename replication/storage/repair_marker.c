#include "replication/storage/repair_marker.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "replication/storage/file_stream.h"
#include "replication/storage/manifest.h"
#include "replication/storage/words.h"

#define MAGIC "rankdrep"

/* These words, then the name and a checksum. */
enum {
    MAGIC_WORD,
    STAGE_WORD,
    NEW_ID_WORD,
    OLD_ID_WORD,
    JOINED_INDEX_WORD,
    DIFFERED_WORD,
    WORD_COUNT,

    NAME_OFFSET = WORD_COUNT * WORD_SIZE,
    MARKER_SIZE = NAME_OFFSET + NODE_NAME_MAX + WORD_SIZE,
};

static void decode(const char *bytes, struct repair_marker *marker)
{
    if (word_get(bytes, MAGIC_WORD) != word_get(MAGIC, 0) ||
        !block_is_intact(bytes, MARKER_SIZE, 0) || word_get(bytes, STAGE_WORD) > REPAIR_MOVING)
        return;
    marker->stage = (enum repair_stage)word_get(bytes, STAGE_WORD);
    marker->new_id = word_get(bytes, NEW_ID_WORD);
    marker->old_id = word_get(bytes, OLD_ID_WORD);
    marker->joined_index = word_get(bytes, JOINED_INDEX_WORD);
    marker->differed_ms = (int64_t)word_get(bytes, DIFFERED_WORD);
    memcpy(marker->name, bytes + NAME_OFFSET, NODE_NAME_MAX);
}

bool repair_marker_load(struct disk *disk, struct repair_marker *marker, struct error *error)
{
    struct file_reader reader;
    const char *bytes = file_reader_open(&reader, disk, REPAIR_MARKER_FILE, error)
                            ? file_reader_view(&reader, 0, MARKER_SIZE, error)
                            : NULL;
    *marker = (struct repair_marker){.exists = bytes != NULL || error->code != ENOENT};
    if (bytes != NULL)
        decode(bytes, marker);
    file_reader_close(&reader);
    if (bytes == NULL && error->code != ENOENT && error->code != EBADMSG)
        return false;
    /* The process that saved it may have died before the sync. */
    return !marker->exists || disk_sync_directory(disk, error);
}

bool repair_marker_save(struct disk *disk, struct repair_marker *marker, struct error *error)
{
    char bytes[MARKER_SIZE] = {0};
    word_put(bytes, MAGIC_WORD, word_get(MAGIC, 0));
    word_put(bytes, STAGE_WORD, marker->stage);
    word_put(bytes, NEW_ID_WORD, marker->new_id);
    word_put(bytes, OLD_ID_WORD, marker->old_id);
    word_put(bytes, JOINED_INDEX_WORD, marker->joined_index);
    word_put(bytes, DIFFERED_WORD, (uint64_t)marker->differed_ms);
    memcpy(bytes + NAME_OFFSET, marker->name, strnlen(marker->name, NODE_NAME_MAX));
    block_sign(bytes, MARKER_SIZE, 0);
    marker->exists = true;
    return state_file_replace(disk, REPAIR_MARKER_FILE, (struct slice){bytes, MARKER_SIZE},
                              error) &&
           disk_sync_directory(disk, error);
}

struct file_name repair_marker_folder(const struct repair_marker *marker)
{
    struct file_name name;
    (void)snprintf(name.text, sizeof name.text, SET_ASIDE_PREFIX "%016" PRIx64, marker->new_id);
    return name;
}

static bool move_store(struct disk *disk, struct file_name folder, struct error *error)
{
    struct buffer names = {0};
    bool ok = disk_list(disk, &names, error);
    for (size_t at = 0; ok && at < names.size; at += strlen(names.data + at) + 1) {
        uint64_t number;
        enum file_kind kind = file_kind_of(names.data + at, &number);
        if (kind == FILE_FOREIGN || kind == FILE_OF_REPAIR)
            continue;
        struct buffer path = {0};
        buffer_printf(&path, "%s/%s", folder.text, names.data + at);
        ok = disk_rename(disk, names.data + at, path.data, error);
        buffer_release(&path);
    }
    buffer_release(&names);
    return ok && disk_sync_directory(disk, error);
}

bool repair_marker_set_aside(struct disk *disk, struct repair_marker *marker, struct error *error)
{
    marker->stage = REPAIR_MOVING;
    if (!repair_marker_save(disk, marker, error) ||
        !move_store(disk, repair_marker_folder(marker), error))
        return false;
    marker->stage = REPAIR_OVER;
    return repair_marker_save(disk, marker, error);
}
