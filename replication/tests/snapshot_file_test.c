#include <errno.h>
#include <setjmp.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/memory.h"
#include "replication/cluster_version.h"
#include "replication/storage/snapshot_file.h"
#include "replication/storage/words.h"
#include "replication/tests/sim_disk.h"

#include <cmocka.h>

static const char *const records[] = {"first", "", "third", "other"};

static int make_disk(void **state)
{
    *state = sim_disk_create(1);
    return 0;
}

static int destroy_disk(void **state)
{
    sim_disk_destroy(*state);
    return 0;
}

/* The tests run with the index in the header, and again with it in a trailer. */
static bool has_trailer;

static struct snapshot_writer *start(struct sim_disk *sim)
{
    Wire__SnapshotHeader header = WIRE__SNAPSHOT_HEADER__INIT;
    header.index = has_trailer ? 0 : 42;
    header.has_trailer = has_trailer;
    return snapshot_writer_start(sim_disk_interface(sim), SNAPSHOT_TAKEN_FILE, &header);
}

static bool finish(struct snapshot_writer *writer, struct error *error)
{
    Wire__SnapshotHeader trailer = WIRE__SNAPSHOT_HEADER__INIT;
    trailer.index = 42;
    return snapshot_writer_finish(writer, has_trailer ? &trailer : NULL, error);
}

static bool write_sample(struct sim_disk *sim, struct error *error)
{
    struct snapshot_writer *writer = start(sim);
    for (size_t i = 0; i < COUNT_OF(records); i++)
        snapshot_writer_add(writer, slice_of(records[i]));
    return finish(writer, error);
}

static struct buffer sample_bytes(struct sim_disk *sim)
{
    struct error error;
    assert_true(write_sample(sim, &error));
    struct slice file = sim_disk_file_bytes(sim, SNAPSHOT_TAKEN_FILE);
    struct buffer bytes = {0};
    memcpy(buffer_reserve(&bytes, file.size), file.data, file.size);
    bytes.size = file.size;
    return bytes;
}

static void check_sample(struct snapshot_reader *reader)
{
    assert_non_null(reader);
    assert_int_equal(snapshot_reader_header(reader)->index, 42);
    struct slice record;
    struct error error;
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        assert_int_equal(snapshot_reader_next(reader, &record, &error), SNAPSHOT_RECORD);
        assert_true(slice_equal(record, slice_of(records[i])));
    }
    assert_int_equal(snapshot_reader_next(reader, &record, &error), SNAPSHOT_END);
    snapshot_reader_close(reader);
}

static struct snapshot_reader *receive(struct sim_disk *sim, struct slice bytes,
                                       struct error *error)
{
    struct file_writer download;
    file_writer_start(&download, sim_disk_interface(sim), SNAPSHOT_RECEIVED_FILE);
    for (size_t at = 0; at < bytes.size; at += 7) {
        file_writer_add(&download, (struct slice){bytes.data + at, MIN(7, bytes.size - at)});
        assert_true(file_writer_check(&download, error));
    }
    return snapshot_download_finish(&download, error);
}

static void assert_rejected(struct sim_disk *sim, struct slice bytes, const char *reason)
{
    struct error error;
    assert_null(receive(sim, bytes, &error));
    assert_non_null(strstr(error.text, reason));
    assert_int_equal(sim_disk_file_count(sim), 1);
}

static void a_finished_file_is_durable_and_its_reader_outlives_its_name(void **state)
{
    struct disk *disk = sim_disk_interface(*state);
    struct error error;
    assert_true(write_sample(*state, &error) && disk_sync_directory(disk, &error));
    sim_disk_lose_power(*state);
    struct snapshot_reader *reader = snapshot_reader_open(disk, SNAPSHOT_TAKEN_FILE, &error);
    snapshot_writer_abandon(start(*state));
    assert_int_equal(sim_disk_file_count(*state), 0);
    check_sample(reader);
}

static void a_copy_sent_in_pieces_reads_the_same(void **state)
{
    struct error error;
    assert_true(write_sample(*state, &error));
    struct snapshot_reader *reader =
        snapshot_reader_open(sim_disk_interface(*state), SNAPSHOT_TAKEN_FILE, &error);
    char bytes[256];
    size_t size = snapshot_reader_file_size(reader);
    assert_true(snapshot_reader_copy(reader, 0, bytes, size, &error));
    assert_false(snapshot_reader_copy(reader, size, bytes, 1, &error));
    check_sample(reader);
    check_sample(receive(*state, (struct slice){bytes, size}, &error));
}

static void every_flipped_bit_and_every_wrong_length_is_caught(void **state)
{
    const char *reason = SNAPSHOT_RECEIVED_FILE " is damaged at offset";
    struct buffer bytes = sample_bytes(*state);
    for (size_t bit = 0; bit < bytes.size * 8; bit++) {
        ((uint8_t *)bytes.data)[bit / 8] ^= 1U << bit % 8;
        assert_rejected(*state, buffer_slice(&bytes), reason);
        ((uint8_t *)bytes.data)[bit / 8] ^= 1U << bit % 8;
    }
    for (size_t size = 0; size < bytes.size; size++)
        assert_rejected(*state, (struct slice){bytes.data, size}, reason);
    buffer_append(&bytes, "x", 1);
    assert_rejected(*state, buffer_slice(&bytes), reason);
    buffer_release(&bytes);
}

static void a_whole_record_in_the_place_of_another_is_caught(void **state)
{
    struct buffer bytes = sample_bytes(*state);
    char *third = memmem(bytes.data, bytes.size, "third", 5);
    char *other = memmem(bytes.data, bytes.size, "other", 5);
    memcpy(other - 2 * WORD_SIZE, third - 2 * WORD_SIZE, 2 * WORD_SIZE + 5);
    assert_rejected(*state, buffer_slice(&bytes), "fails its checksum");
    buffer_release(&bytes);
}

static void a_newer_format_is_refused(void **state)
{
    struct buffer bytes = sample_bytes(*state);
    uint64_t header_size = word_get(bytes.data, 1);
    char *header = bytes.data + 3 * WORD_SIZE;
    header[1] = CLUSTER_VERSION_NEWEST + 1;
    word_put(bytes.data, 2, XXH3_64bits_withSeed(header, header_size, word_hash(header_size, 0)));
    assert_rejected(*state, buffer_slice(&bytes), "has format 3");
    buffer_release(&bytes);
}

static void a_full_disk_fails_the_finish_and_leaves_no_file(void **state)
{
    struct error error;
    uint64_t capacity = 0;
    for (sim_disk_set_capacity(*state, 0); !write_sample(*state, &error);) {
        assert_int_equal(error.code, ENOSPC);
        assert_int_equal(sim_disk_file_count(*state), 0);
        sim_disk_set_capacity(*state, ++capacity);
    }
    assert_int_equal(capacity, sim_disk_bytes_used(*state));
}

static void a_large_record_is_synced_on_the_way_and_comes_back_whole(void **state)
{
    size_t size = 9 << 20;
    char *bytes = must_malloc(size);
    for (size_t i = 0; i < size / WORD_SIZE; i++)
        word_put(bytes, i, i);
    struct snapshot_writer *writer = start(*state);
    snapshot_writer_add(writer, (struct slice){bytes, size});
    assert_true(sim_disk_counts(*state).syncs >= 2);
    struct error error;
    assert_true(finish(writer, &error));

    struct snapshot_reader *reader =
        snapshot_reader_open(sim_disk_interface(*state), SNAPSHOT_TAKEN_FILE, &error);
    struct slice record;
    assert_int_equal(snapshot_reader_next(reader, &record, &error), SNAPSHOT_RECORD);
    assert_true(slice_equal(record, (struct slice){bytes, size}));
    snapshot_reader_close(reader);
    free(bytes);
}

#define DISK_TEST(name) cmocka_unit_test_setup_teardown(name, make_disk, destroy_disk)

int main(void)
{
    const struct CMUnitTest tests[] = {
        DISK_TEST(a_finished_file_is_durable_and_its_reader_outlives_its_name),
        DISK_TEST(a_copy_sent_in_pieces_reads_the_same),
        DISK_TEST(every_flipped_bit_and_every_wrong_length_is_caught),
        DISK_TEST(a_whole_record_in_the_place_of_another_is_caught),
        DISK_TEST(a_newer_format_is_refused),
        DISK_TEST(a_full_disk_fails_the_finish_and_leaves_no_file),
        DISK_TEST(a_large_record_is_synced_on_the_way_and_comes_back_whole),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    has_trailer = true;
    return failures + cmocka_run_group_tests(tests, NULL, NULL);
}
