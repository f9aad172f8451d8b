/* A copy is one sector, overwritten in place: the magic, the version, the name, the numbers, zeros,
 * the sightings and a checksum. The size and the places of magic, version and checksum are the same
 * in every format, so that a newer format is never mistaken for damage. */
#include "replication/storage/manifest.h"

#include <errno.h>

#include "proto/base/memory.h"
#include "replication/cluster_version.h"
#include "replication/storage/file_stream.h"
#include "replication/storage/files.h"
#include "replication/storage/words.h"

#define MAGIC "rankdsta"

enum {
    COPY_SIZE = DISK_SECTOR_SIZE,
    VERSION_WORD = 1,
    NAME_OFFSET = 2 * WORD_SIZE,
    NUMBERS_OFFSET = NAME_OFFSET + NODE_NAME_MAX,
};

static const size_t numbers[] = {
    offsetof(struct manifest, generation),
    offsetof(struct manifest, state.node_id),
    offsetof(struct manifest, state.cluster_id),
    offsetof(struct manifest, state.incarnation),
    offsetof(struct manifest, state.term),
    offsetof(struct manifest, state.voted_for),
    offsetof(struct manifest, state.torn_tail.index),
    offsetof(struct manifest, state.torn_tail.term),
    offsetof(struct manifest, snapshot.index),
    offsetof(struct manifest, snapshot.term),
    offsetof(struct manifest, log_salt),
    offsetof(struct manifest, first_segment),
    offsetof(struct manifest, next_segment),
    offsetof(struct manifest, sealed_end),
    offsetof(struct manifest, state.diverged_index),
    offsetof(struct manifest, state.joined_index),
    offsetof(struct manifest, state.removed_index),
    offsetof(struct manifest, state.divergence),
    offsetof(struct manifest, state.may_found),
    offsetof(struct manifest, state.has_had_peers),
    offsetof(struct manifest, state.committed.index),
    offsetof(struct manifest, state.committed.term),
};

enum {
    /* The sightings come last before the checksum, which leaves room for more numbers. */
    SIGHTING_WORDS = sizeof(struct voter_sighting[SIGHTINGS_MAX]) / WORD_SIZE,
    SIGHTINGS_OFFSET = COPY_SIZE - (SIGHTING_WORDS + 1) * WORD_SIZE,
};

_Static_assert(NUMBERS_OFFSET + COUNT_OF(numbers) * WORD_SIZE <= SIGHTINGS_OFFSET, "one sector");

static void encode(const struct manifest *manifest, char bytes[COPY_SIZE])
{
    memset(bytes, 0, COPY_SIZE);
    word_put(bytes, 0, word_get(MAGIC, 0));
    word_put(bytes, VERSION_WORD, cluster_version_or_oldest(manifest->state.cluster_version));
    memcpy(bytes + NAME_OFFSET, manifest->state.name, strnlen(manifest->state.name, NODE_NAME_MAX));
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        word_put(bytes + NUMBERS_OFFSET, i, *(const uint64_t *)((char *)manifest + numbers[i]));
    for (size_t i = 0; i < SIGHTING_WORDS; i++)
        word_put(bytes + SIGHTINGS_OFFSET, i, ((const uint64_t *)manifest->state.sightings)[i]);
    block_sign(bytes, COPY_SIZE, 0);
}

static bool decode(struct file_reader *reader, struct manifest *manifest, struct error *error)
{
    const char *bytes = file_reader_view(reader, 0, COPY_SIZE, error);
    if (!bytes)
        return false;
    if (word_get(bytes, 0) != word_get(MAGIC, 0) || !block_is_intact(bytes, COPY_SIZE, 0))
        return file_reader_reject(reader, 0, "it fails its checksum", error);
    uint64_t version = word_get(bytes, VERSION_WORD);
    if (version > CLUSTER_VERSION_NEWEST)
        return file_too_new(reader->file->disk, reader->file->name, version, CLUSTER_VERSION_NEWEST,
                            error);
    manifest->state.cluster_version = (uint32_t)version;
    memcpy(manifest->state.name, bytes + NAME_OFFSET, NODE_NAME_MAX);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *(uint64_t *)((char *)manifest + numbers[i]) = word_get(bytes + NUMBERS_OFFSET, i);
    for (size_t i = 0; i < SIGHTING_WORDS; i++)
        ((uint64_t *)manifest->state.sightings)[i] = word_get(bytes + SIGHTINGS_OFFSET, i);
    return manifest->first_segment <= manifest->next_segment ||
           file_reader_reject(reader, 0, "its segment numbers are out of order", error);
}

static bool read_copy(struct disk *disk, int copy, struct manifest *manifest, struct error *error)
{
    struct file_name name = state_file_name(copy);
    struct file_reader reader;
    bool ok = file_reader_open(&reader, disk, name.text, error) && decode(&reader, manifest, error);
    file_reader_close(&reader);
    return ok;
}

/* Tells a new directory from one that has lost both copies, and from somebody else's. */
static bool check_empty(struct disk *disk, struct error *error)
{
    struct buffer names = {0};
    bool ok = disk_list(disk, &names, error);
    bool has_own = false;
    bool has_foreign = false;
    for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1) {
        uint64_t number;
        enum file_kind kind = file_kind_of(names.data + at, &number);
        if (kind == FILE_FOREIGN)
            has_foreign = true;
        else if (kind != FILE_OF_REPAIR && strcmp(names.data + at, STATE_DRAFT_FILE) != 0)
            has_own = true;
    }
    buffer_release(&names);
    if (ok && has_own)
        return error_set(error, ENOENT, "%s/%s1 and its copy are both missing", disk->path,
                         DISK_STATE_PREFIX);
    if (ok && has_foreign)
        return error_set(error, ENOTEMPTY,
                         "%s holds files and is not a rankd data directory; choose a new or empty "
                         "one",
                         disk->path);
    return ok;
}

bool manifest_load(struct manifest_files *files, struct disk *disk, struct manifest *manifest,
                   struct error *note, struct error *error)
{
    *files = (struct manifest_files){.disk = disk};
    struct manifest copies[MANIFEST_COPIES] = {0};
    struct error errors[MANIFEST_COPIES] = {0};
    for (int i = 0; i < MANIFEST_COPIES; i++) {
        files->usable[i] = read_copy(disk, i, &copies[i], &errors[i]);
        int code = errors[i].code;
        if (!files->usable[i] && code != ENOENT && code != EBADMSG && code != EIO) {
            *error = errors[i];
            return false;
        }
    }
    if (errors[0].code == ENOENT && errors[1].code == ENOENT) {
        *manifest = (struct manifest){.first_segment = 1, .next_segment = 1};
        return check_empty(disk, error);
    }
    /* A copy that could not be read may be whole, so the directory is not to be given up. */
    if (!files->usable[0] && !files->usable[1])
        return error_set(error, errors[0].code == EIO || errors[1].code == EIO ? EIO : EBADMSG,
                         "%s, and its copy is no use either: %s", errors[0].text, errors[1].text);

    int newer =
        !files->usable[0] || (files->usable[1] && copies[1].generation > copies[0].generation);
    *manifest = copies[newer];
    files->older = !newer;
    bool creation_was_cut_short = manifest->generation == 1 && errors[!newer].code == ENOENT;
    if (!files->usable[!newer] && !creation_was_cut_short)
        error_set(note, 0, "%s; restored it from its copy", errors[!newer].text);
    return true;
}

bool state_file_replace(struct disk *disk, const char *name, struct slice bytes,
                        struct error *error)
{
    struct file_writer draft;
    file_writer_start(&draft, disk, STATE_DRAFT_FILE);
    file_writer_add(&draft, bytes);
    return file_writer_finish(&draft, error) && disk_rename(disk, STATE_DRAFT_FILE, name, error);
}

static bool save_copy(struct manifest_files *files, int copy, struct slice bytes,
                      struct error *error)
{
    if (!files->files[copy]) {
        struct file_name name = state_file_name(copy);
        if (!files->usable[copy] && !state_file_replace(files->disk, name.text, bytes, error))
            return false;
        /* Even a usable copy's name may be unsynced, if a crash cut its replacement short. */
        if (!disk_sync_directory(files->disk, error))
            return false;
        files->files[copy] = disk_open(files->disk, name.text, DISK_UPDATE, error);
    }
    struct disk_file *file = files->files[copy];
    return file && disk_write(file, 0, &bytes, 1, error) && disk_sync(file, error);
}

bool manifest_save(struct manifest_files *files, const struct manifest *manifest,
                   struct error *error)
{
    char bytes[COPY_SIZE];
    encode(manifest, bytes);
    struct slice copy = {bytes, sizeof bytes};
    return save_copy(files, files->older, copy, error) &&
           save_copy(files, !files->older, copy, error);
}

void manifest_files_close(struct manifest_files *files)
{
    for (int i = 0; i < MANIFEST_COPIES; i++)
        disk_close(files->files[i]);
}
