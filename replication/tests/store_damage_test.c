/* The store on a disk that damages what was synced. */
#include <errno.h>
#include <setjmp.h>
#include <stdio.h>

#include "replication/cluster_version.h"
#include "replication/storage/files.h"
#include "replication/storage/segment.h"
#include "replication/storage/words.h"
#include "replication/tests/store_model.h"

#include <cmocka.h>

static void assert_mentions(const struct error *error, const char *text)
{
    if (!strstr(error->text, text))
        fail_msg("\"%s\" is not in \"%s\"", text, error->text);
}

static void assert_refused(struct rig *rig, const char *name)
{
    assert_false(rig_open(rig));
    assert_mentions(&rig->error, name);
    assert_mentions(&rig->error, "to recover");
}

static void overwrite(struct rig *rig, const char *name, uint64_t offset, struct slice bytes)
{
    struct disk_file *file =
        disk_open(sim_disk_interface(rig->sim), name, DISK_UPDATE, &rig->error);
    assert_true(disk_write(file, offset, &bytes, 1, &rig->error) && disk_sync(file, &rig->error));
    disk_close(file);
}

/* After this the rig accepts a store without the entry, so the test checks for the report. */
static void append_losable(struct rig *rig, size_t size)
{
    struct model before = rig->model;
    assert_true(rig_append_sized(rig, size));
    rig->model = before;
}

static void assert_loss_is_reported(struct rig *rig)
{
    uint64_t written = rig->intended.last_index;
    assert_true(rig_open(rig));
    assert_int_equal(rig->model.last_index, written - 1);
    assert_int_equal(rig->model.state.torn_tail.index, written);
    assert_mentions(&rig->dropped, "dropped this last write");
}

static void damage_at_random(struct rig *rig, const char *name)
{
    size_t size = sim_disk_file_bytes(rig->sim, name).size;
    uint64_t kind = random_below(&rig->random, 8);
    if (kind == 0)
        sim_disk_delete(rig->sim, name);
    else if (kind == 1)
        sim_disk_truncate(rig->sim, name, random_below(&rig->random, size));
    else
        sim_disk_flip_bit(rig->sim, name, random_below(&rig->random, size * 8));
}

static void damage_to_any_file_is_harmless_healed_reported_or_refused(void **state)
{
    (void)state;
    int refused = 0;
    int reported = 0;
    for (uint64_t seed = 0; seed < 1500; seed++) {
        struct rig *rig = rig_create(seed, MODEL_SEGMENT_SIZE);
        for (int i = 0; i < 25; i++)
            assert_true(rig_step(rig));
        uint64_t written = rig->model.last_index + 1;
        append_losable(rig, random_below(&rig->random, 900));
        rig_close(rig);
        struct file_name name;
        size_t position = random_below(&rig->random, sim_disk_file_count(rig->sim));
        (void)snprintf(name.text, sizeof name.text, "%s", sim_disk_file_name(rig->sim, position));
        damage_at_random(rig, name.text);

        bool is_state = strstr(name.text, "state") != NULL;
        if (!rig_open(rig)) {
            assert_false(is_state);
            assert_refused(rig, name.text);
            refused++;
        } else if (is_state || rig->model.last_index != written) {
            assert_mentions(&rig->dropped, name.text);
            assert_true(is_state ? rig->model.last_index == written
                                 : rig->model.state.torn_tail.index > 0);
            reported++;
        }
        rig_destroy(rig);
    }
    assert_true(refused > 100 && reported > 100);
}

enum {
    WRITE_OVERHEAD = 2 * SEGMENT_MARK_SIZE + 3 * WORD_SIZE,
    PAYLOAD_SIZE = 20,
    WRITE_SIZE = WRITE_OVERHEAD + PAYLOAD_SIZE,
    SECOND_WRITE = SEGMENT_HEADER_SIZE + WRITE_SIZE,
};

#define FIRST_SEGMENT "log.0000000001"

static struct rig *rig_with_two_writes(void)
{
    struct rig *rig = rig_create(1, MODEL_SEGMENT_SIZE);
    assert_true(rig_save_state(rig) && rig_append_sized(rig, PAYLOAD_SIZE));
    append_losable(rig, PAYLOAD_SIZE);
    return rig;
}

static void a_flip_is_reported_in_the_last_write_and_refused_before_it(void **state)
{
    (void)state;
    for (uint64_t offset = 0; offset < SECOND_WRITE + WRITE_SIZE; offset++) {
        struct rig *rig = rig_with_two_writes();
        rig_close(rig);
        sim_disk_flip_bit(rig->sim, FIRST_SEGMENT, offset * 8 + offset % 8);
        if (offset < SECOND_WRITE)
            assert_refused(rig, FIRST_SEGMENT " is damaged at offset");
        else
            assert_loss_is_reported(rig);
        rig_destroy(rig);
    }
}

static void a_flip_in_a_sealed_last_write_is_refused(void **state)
{
    (void)state;
    struct rig *rig = rig_with_two_writes();
    assert_true(store_seal(rig->store, &rig->error));
    rig_close(rig);
    sim_disk_flip_bit(rig->sim, FIRST_SEGMENT, SECOND_WRITE * 8);
    assert_refused(rig, "sim/" FIRST_SEGMENT " is damaged at offset 196");
    rig_destroy(rig);
}

static void a_torn_tail_is_reported_once(void **state)
{
    (void)state;
    struct rig *rig = rig_with_two_writes();
    rig_close(rig);
    sim_disk_flip_bit(rig->sim, FIRST_SEGMENT, SECOND_WRITE * 8);
    assert_loss_is_reported(rig);
    assert_true(rig_save_state(rig));
    rig_power_cycle(rig);
    assert_int_equal(rig->model.state.torn_tail.index, 0);
    rig_destroy(rig);
}

static void a_dropped_write_stays_dropped_if_its_damage_goes_away(void **state)
{
    (void)state;
    struct rig *rig = rig_with_two_writes();
    rig_close(rig);
    sim_disk_flip_bit(rig->sim, FIRST_SEGMENT, SECOND_WRITE * 8);
    assert_loss_is_reported(rig);
    sim_disk_flip_bit(rig->sim, FIRST_SEGMENT, SECOND_WRITE * 8);
    rig_power_cycle(rig);
    assert_int_equal(rig->model.last_index, 1);
    rig_destroy(rig);
}

static void one_wiped_sector_cannot_hide_the_last_write(void **state)
{
    (void)state;
    static const char zeros[DISK_SECTOR_SIZE];
    for (size_t size = 0; size < 2 * DISK_SECTOR_SIZE; size += 7) {
        struct rig *rig = rig_create(1, MODEL_SEGMENT_SIZE);
        assert_true(rig_append_sized(rig, DISK_SECTOR_SIZE - SEGMENT_HEADER_SIZE - WRITE_OVERHEAD));
        append_losable(rig, size);
        rig_close(rig);
        overwrite(rig, FIRST_SEGMENT, DISK_SECTOR_SIZE, (struct slice){zeros, sizeof zeros});
        assert_loss_is_reported(rig);
        rig_destroy(rig);
    }
}

/* A retry in the place of a dropped write loses power, and one sector keeps the older entries. */
static void an_entry_of_a_dropped_write_cannot_pass_for_a_newer_one(void **state)
{
    (void)state;
    struct rig *rig = rig_create(1, MODEL_SEGMENT_SIZE);
    assert_true(rig_append_sized(rig, PAYLOAD_SIZE));
    append_losable(rig, PAYLOAD_SIZE);
    rig_close(rig);
    char old_entry[WRITE_SIZE - 2 * SEGMENT_MARK_SIZE];
    uint64_t entry_offset = SECOND_WRITE + SEGMENT_MARK_SIZE;
    memcpy(old_entry, sim_disk_file_bytes(rig->sim, FIRST_SEGMENT).data + entry_offset,
           sizeof old_entry);
    sim_disk_flip_bit(rig->sim, FIRST_SEGMENT, SECOND_WRITE * 8);
    assert_loss_is_reported(rig);

    append_losable(rig, PAYLOAD_SIZE);
    rig_close(rig);
    overwrite(rig, FIRST_SEGMENT, entry_offset, (struct slice){old_entry, sizeof old_entry});
    assert_loss_is_reported(rig);
    rig_destroy(rig);
}

static void a_deleted_or_shortened_last_segment_is_refused(void **state)
{
    (void)state;
    struct rig *rig = rig_with_two_writes();
    assert_true(rig_append_sized(rig, MODEL_SEGMENT_SIZE - 200) && rig_append_sized(rig, 1));
    rig_close(rig);
    const char *last = "log.0000000003";
    assert_string_equal(rig_last_file(rig, "log."), last);
    sim_disk_truncate(rig->sim, last, SEGMENT_HEADER_SIZE);
    assert_refused(rig, last);
    sim_disk_delete(rig->sim, last);
    assert_refused(rig, last);
    rig_destroy(rig);
}

static void another_nodes_segment_is_refused(void **state)
{
    (void)state;
    struct rig *rig = rig_with_two_writes();
    struct rig *other = rig_create(2, MODEL_SEGMENT_SIZE);
    assert_true(rig_save_state(other) && rig_append_sized(other, PAYLOAD_SIZE));
    rig_close(rig);
    overwrite(rig, FIRST_SEGMENT, 0, sim_disk_file_bytes(other->sim, FIRST_SEGMENT));
    assert_refused(rig, FIRST_SEGMENT);
    rig_destroy(other);
    rig_destroy(rig);
}

/* A recycled file looks like this if the disk loses all that was written to it since. */
static void an_older_segment_in_the_place_of_the_last_is_refused(void **state)
{
    (void)state;
    struct rig *rig = rig_create(1, MODEL_SEGMENT_SIZE);
    for (int i = 0; i < 3; i++)
        assert_true(rig_append_sized(rig, MODEL_SEGMENT_SIZE / 2));
    rig_close(rig);
    overwrite(rig, "log.0000000003", 0, sim_disk_file_bytes(rig->sim, "log.0000000002"));
    assert_refused(rig, "log.0000000003");
    rig_destroy(rig);
}

static void damage_after_opening_fails_the_read(void **state)
{
    (void)state;
    struct rig *rig = rig_with_two_writes();
    sim_disk_flip_bit(rig->sim, FIRST_SEGMENT, (SECOND_WRITE - SEGMENT_MARK_SIZE - 1) * 8);
    struct entry_list entries = {0};
    assert_false(store_read(rig->store, 1, 2, SIZE_MAX, &entries, &rig->error));
    assert_mentions(&rig->error, FIRST_SEGMENT " is damaged at offset 96");
    assert_int_equal(entries.count, 0);
    rig_destroy(rig);
}

static void each_state_file_heals_the_other_but_losing_both_is_refused(void **state)
{
    (void)state;
    struct rig *rig = rig_with_two_writes();
    for (int copy = 0; copy < 2; copy++) {
        sim_disk_delete(rig->sim, state_file_name(copy).text);
        rig_power_cycle(rig);
        assert_mentions(&rig->dropped, "restored it from its copy");
    }
    rig_close(rig);
    sim_disk_flip_bit(rig->sim, "rankd.state.1", 1000);
    sim_disk_delete(rig->sim, "rankd.state.2");
    assert_refused(rig, "rankd.state.1");
    sim_disk_delete(rig->sim, "rankd.state.1");
    assert_refused(rig, "rankd.state.1");
    rig_destroy(rig);
}

/* Whoever took that advice would give up a directory that the next start can use. */
static void a_read_error_in_the_only_good_state_file_is_not_called_damage(void **state)
{
    (void)state;
    for (int copy = 0; copy < 2; copy++) {
        struct rig *rig = rig_with_two_writes();
        rig_close(rig);
        sim_disk_flip_bit(rig->sim, state_file_name(copy).text, 1000);
        for (uint64_t operations = 0; operations < 6; operations++) {
            sim_disk_fail_after(rig->sim, operations);
            assert_false(rig_open(rig));
            assert_int_equal(rig->error.code, EIO);
            assert_null(strstr(rig->error.text, "to recover"));
            sim_disk_crash(rig->sim);
        }
        assert_true(rig_open(rig));
        rig_destroy(rig);
    }
}

static void the_only_good_state_file_is_not_written_until_the_other_is_healed(void **state)
{
    (void)state;
    for (int copy = 0; copy < 2; copy++) {
        struct rig *rig = rig_with_two_writes();
        assert_true(store_seal(rig->store, &rig->error));
        rig_close(rig);
        sim_disk_delete(rig->sim, state_file_name(copy).text);
        struct file_name good = state_file_name(!copy);
        char before[DISK_SECTOR_SIZE];
        memcpy(before, sim_disk_file_bytes(rig->sim, good.text).data, sizeof before);
        sim_disk_set_capacity(rig->sim, 0);
        assert_false(rig_open(rig));
        assert_memory_equal(before, sim_disk_file_bytes(rig->sim, good.text).data, sizeof before);
        rig_destroy(rig);
    }
}

static void a_newer_format_is_refused_and_not_healed(void **state)
{
    (void)state;
    struct rig *rig = rig_with_two_writes();
    rig_close(rig);
    char copy[DISK_SECTOR_SIZE];
    memcpy(copy, sim_disk_file_bytes(rig->sim, "rankd.state.2").data, sizeof copy);
    word_put(copy, 1, CLUSTER_VERSION_NEWEST + 1);
    block_sign(copy, sizeof copy, 0);
    overwrite(rig, "rankd.state.2", 0, (struct slice){copy, sizeof copy});
    uint64_t writes = sim_disk_counts(rig->sim).writes;
    assert_false(rig_open(rig));
    assert_string_equal(rig->error.text,
                        "sim/rankd.state.2 has format 3, and this rankd reads only "
                        "up to format 2; run a newer rankd");
    assert_int_equal(sim_disk_counts(rig->sim).writes, writes);
    rig_destroy(rig);
}

static void a_directory_of_something_else_is_refused(void **state)
{
    (void)state;
    struct sim_disk *sim = sim_disk_create(1);
    struct error error;
    disk_close(disk_open(sim_disk_interface(sim), "dump.rdb", DISK_CREATE, &error));
    struct store_contents contents;
    assert_null(store_open(sim_disk_interface(sim), MODEL_SEGMENT_SIZE, &contents, &error));
    assert_int_equal(error.code, ENOTEMPTY);
    assert_int_equal(sim_disk_file_count(sim), 1);
    sim_disk_destroy(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damage_to_any_file_is_harmless_healed_reported_or_refused),
        cmocka_unit_test(a_flip_is_reported_in_the_last_write_and_refused_before_it),
        cmocka_unit_test(a_flip_in_a_sealed_last_write_is_refused),
        cmocka_unit_test(a_torn_tail_is_reported_once),
        cmocka_unit_test(a_dropped_write_stays_dropped_if_its_damage_goes_away),
        cmocka_unit_test(one_wiped_sector_cannot_hide_the_last_write),
        cmocka_unit_test(an_entry_of_a_dropped_write_cannot_pass_for_a_newer_one),
        cmocka_unit_test(a_deleted_or_shortened_last_segment_is_refused),
        cmocka_unit_test(another_nodes_segment_is_refused),
        cmocka_unit_test(an_older_segment_in_the_place_of_the_last_is_refused),
        cmocka_unit_test(damage_after_opening_fails_the_read),
        cmocka_unit_test(each_state_file_heals_the_other_but_losing_both_is_refused),
        cmocka_unit_test(a_read_error_in_the_only_good_state_file_is_not_called_damage),
        cmocka_unit_test(the_only_good_state_file_is_not_written_until_the_other_is_healed),
        cmocka_unit_test(a_newer_format_is_refused_and_not_healed),
        cmocka_unit_test(a_directory_of_something_else_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
