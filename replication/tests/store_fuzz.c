/* Whatever is written over a store's state files, log and snapshot, opening it either fails with a
 * message or gives a log that can be read and extended. Checksums do not protect the decoders here.
 */
#include <assert.h>
#include <sys/param.h>

#include "replication/storage/store.h"
#include "replication/tests/blind_checksums.h"
#include "replication/tests/sim_disk.h"

enum {
    SEGMENT_SIZE = 1024
};

struct __attribute__((packed)) edit {
    uint8_t file;
    uint16_t offset;
    uint8_t size; /* of the bytes that follow; 0 cuts the file off there */
};

static bool append(struct store *store, struct log_position position, enum entry_kind kind)
{
    struct error error;
    struct entry *entry = entry_copy_of(position, kind, slice_of("a payload of some length"));
    bool ok = store_append(store, &entry, 1, &error);
    entry_release(entry);
    return ok;
}

static void adopt_snapshot(struct store *store, struct disk *disk, struct log_position position)
{
    struct error error;
    Wire__SnapshotHeader header = WIRE__SNAPSHOT_HEADER__INIT;
    header.index = position.index;
    header.term = position.term;
    struct snapshot_writer *writer = snapshot_writer_start(disk, SNAPSHOT_TAKEN_FILE, &header);
    snapshot_writer_add(writer, slice_of("one record"));
    snapshot_writer_add(writer, slice_of("and another"));
    bool ok = snapshot_writer_finish(writer, NULL, &error) &&
              store_adopt_snapshot(store, SNAPSHOT_TAKEN_FILE, position, &error);
    assert(ok);
}

/* Several segments, a snapshot, a log that was cut, and last writes that are not sealed. */
static void write_store(struct disk *disk)
{
    struct error error;
    struct store_contents contents;
    struct store *store = store_open(disk, SEGMENT_SIZE, &contents, &error);
    store_contents_release(&contents);
    bool ok = store_save_state(store, &(struct store_state){.node_id = 1, .term = 2}, &error);
    for (uint64_t index = 1; index <= 8; index++)
        ok &= append(store, (struct log_position){index, 1},
                     index % 4 == 1 ? ENTRY_MEMBERSHIP : ENTRY_BATCH);
    adopt_snapshot(store, disk, (struct log_position){3, 1});
    for (uint64_t index = 7; index <= 9; index++)
        ok &= append(store, (struct log_position){index, 2}, ENTRY_BATCH);
    assert(ok);
    store_close(store);
}

static void apply_edits(struct sim_disk *sim, const uint8_t *data, size_t size)
{
    while (size >= sizeof(struct edit)) {
        struct edit edit;
        memcpy(&edit, data, sizeof edit);
        struct slice bytes = {(const char *)data + sizeof edit, MIN(edit.size, size - sizeof edit)};
        data += sizeof edit + bytes.size;
        size -= sizeof edit + bytes.size;

        struct error error;
        const char *name = sim_disk_file_name(sim, edit.file % sim_disk_file_count(sim));
        uint64_t offset = edit.offset % (sim_disk_file_bytes(sim, name).size + 1);
        if (bytes.size == 0) {
            sim_disk_truncate(sim, name, offset);
            continue;
        }
        struct disk_file *file = disk_open(sim_disk_interface(sim), name, DISK_UPDATE, &error);
        disk_write(file, offset, &bytes, 1, &error);
        disk_close(file);
    }
}

static void use_store(struct store *store, const struct store_contents *contents)
{
    struct error error;
    struct slice record;
    while (contents->snapshot != NULL &&
           snapshot_reader_next(contents->snapshot, &record, &error) == SNAPSHOT_RECORD)
        continue;
    if (contents->term_count == 0)
        return;
    struct term_run last = contents->terms[contents->term_count - 1];
    struct entry_list entries = {0};
    if (store_read(store, contents->first_index, last.last_index, SIZE_MAX, &entries, &error))
        assert(entries.count > 0 && entries.items[0]->index == contents->first_index);
    entry_list_release(&entries);
    append(store, (struct log_position){last.last_index + 1, last.term}, ENTRY_BATCH);
}

/* NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sim_disk *sim = sim_disk_create(1);
    write_store(sim_disk_interface(sim));
    apply_edits(sim, data, size);

    struct error error = {0};
    struct store_contents contents;
    struct store *store = store_open(sim_disk_interface(sim), SEGMENT_SIZE, &contents, &error);
    if (store != NULL) {
        use_store(store, &contents);
        store_contents_release(&contents);
        store_close(store);
    }
    assert(store != NULL || error.text[0] != '\0');
    sim_disk_destroy(sim);
    return 0;
}
