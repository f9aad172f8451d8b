/* The digest, and snapshots. */
#include <stdio.h>

#include "node/keyspace/pack.h"
#include "node/keyspace/records.h"
#include "node/keyspace/sorted_set.h"
#include "node/tests/fake_cluster.h"

static struct keyspace *first_keyspace(void **state)
{
    return node_keyspace(((struct fake_cluster *)*state)->node);
}

static struct keyspace *second_keyspace(void **state)
{
    return node_keyspace(((struct fake_cluster *)*state)->replica);
}

static struct key *put(struct database *database, const char *name, int number, double score)
{
    char member[16];
    (void)snprintf(member, sizeof member, "m%d", number);
    struct key *key = database_find(database, slice_of(name));
    if (key == NULL)
        key = database_add(database, slice_of(name), KEY_SORTED_SET);
    sorted_set_upsert(database, key, slice_of(member), score, 0);
    return key;
}

static void fill(struct keyspace *keyspace, int keys, int members)
{
    struct random random = {7};
    for (int i = 0; i < members; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "k%d", i % 2 == 0 ? 0 : (int)random_below(&random, keys));
        put(&keyspace->databases[i % 2 * 15], name, i, (double)random_below(&random, 999) / 7 - 50);
    }
}

static void keep_record(void *records, struct slice record)
{
    assert_in_range(record.size, 1, 65 << 10);
    pack_bytes(records, record);
}

static struct buffer save(const struct keyspace *keyspace)
{
    struct buffer records = {0};
    struct error error;
    assert_true(records_save(keyspace, keep_record, &records, &error));
    return records;
}

static bool load(struct keyspace *keyspace, struct slice records, size_t most)
{
    struct error error;
    struct records_loader *loader = records_loader_create(keyspace);
    struct unpacker in = unpacker_of(records);
    bool loaded = true;
    for (; loaded && in.left > 0 && most > 0; most--)
        loaded = records_loader_add(loader, unpack_bytes(&in), &error);
    loaded = loaded && records_loader_finish(loader, &error);
    records_loader_destroy(loader);
    return loaded;
}

static void the_digest_ignores_order_history_and_form(void **state)
{
    struct database *first = &first_keyspace(state)->databases[0];
    struct database *second = &second_keyspace(state)->databases[0];
    second->keyspace->zsets.packed_max_members = 0;
    for (int i = 0; i < 50; i++) {
        put(first, "z", i, i);
        put(second, "z", 49 - i, -1);
        put(second, "z", 49 - i, i == 49 ? -0.0 : 49 - i);
    }
    assert_true(sorted_set_remove(second, put(second, "z", 99, 1), slice_of("m99")));
    database_remove(second, put(second, "gone", 1, 1));
    assert_int_not_equal(first->keyspace->digest, 0);
    assert_int_equal(first->keyspace->digest, second->keyspace->digest);
}

static void the_digest_tells_databases_keys_members_and_scores_apart(void **state)
{
    static const struct {
        size_t database;
        const char *keys[2];
        int members[2];
        double scores[2];
    } variants[] = {
        {0, {"a", "b"}, {1, 2}, {1, 2}}, {1, {"a", "b"}, {1, 2}, {1, 2}},
        {0, {"b", "a"}, {1, 2}, {1, 2}}, {0, {"a", "b"}, {2, 1}, {1, 2}},
        {0, {"a", "a"}, {1, 2}, {1, 2}}, {0, {"a", "a"}, {1, 2}, {2, 1}},
    };
    struct keyspace *keyspace = first_keyspace(state);
    uint64_t digests[COUNT_OF(variants)];
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        for (size_t j = 0; j < 2; j++)
            put(&keyspace->databases[variants[i].database], variants[i].keys[j],
                variants[i].members[j], variants[i].scores[j]);
        digests[i] = keyspace->digest;
        for (size_t j = 0; j < i; j++)
            assert_int_not_equal(digests[i], digests[j]);
        keyspace_clear(keyspace);
    }
}

static void a_snapshot_replaces_the_data_with_what_was_saved(void **state)
{
    struct keyspace *copy = second_keyspace(state);
    fill(first_keyspace(state), 500, 40000);
    put(&copy->databases[3], "stale", 1, 1);
    struct buffer records = save(first_keyspace(state));
    assert_false(load(copy, buffer_slice(&records), 2));
    assert_true(load(copy, buffer_slice(&records), SIZE_MAX));
    buffer_release(&records);

    assert_int_equal(copy->databases[3].keys.size, 0);
    assert_int_equal(copy->databases[15].keys.size, 500);
    assert_int_equal(zset_size(&database_find(&copy->databases[0], slice_of("k0"))->zset), 20000);
    records = save(copy); /* which checks the digest against what was built */
    buffer_release(&records);
}

static void no_flipped_bit_loads(void **state)
{
    fill(first_keyspace(state), 3, 12);
    struct buffer records = save(first_keyspace(state));
    for (size_t bit = 0; bit < 8 * records.size; bit++) {
        unsigned char *byte = (unsigned char *)&records.data[bit / 8];
        *byte ^= 1 << bit % 8;
        assert_false(load(second_keyspace(state), buffer_slice(&records), SIZE_MAX));
        *byte ^= 1 << bit % 8;
    }
    assert_true(load(second_keyspace(state), buffer_slice(&records), SIZE_MAX));
    buffer_release(&records);
}

static void saving_notices_damage_in_memory(void **state)
{
    struct keyspace *keyspace = first_keyspace(state);
    struct key *key = put(&keyspace->databases[0], "z", 1, 1);
    zset_upsert(&keyspace->zsets, &key->zset, "m1", 2, 2, 0);
    struct buffer records = {0};
    struct error error;
    assert_false(records_save(keyspace, keep_record, &records, &error));
    assert_non_null(strstr(error.text, "damaged"));
    buffer_release(&records);
    keyspace_clear(keyspace);
}

static void only_a_large_value_is_freed_off_the_loop(void **state)
{
    struct fake_cluster *cluster = *state;
    struct database *database = &first_keyspace(state)->databases[0];
    database_remove(database, put(database, "small", 1, 1));
    assert_int_equal(cluster->job_count, 0);
    for (int i = 0; i < 50000; i++)
        put(database, "large", i, i);
    database_remove(database, database_find(database, slice_of("large")));
    assert_int_equal(cluster->job_count, 1);
    assert_int_equal(keyspace_memory(database->keyspace), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(the_digest_ignores_order_history_and_form),
        CLUSTER_TEST(the_digest_tells_databases_keys_members_and_scores_apart),
        CLUSTER_TEST(a_snapshot_replaces_the_data_with_what_was_saved),
        CLUSTER_TEST(no_flipped_bit_loads),
        CLUSTER_TEST(saving_notices_damage_in_memory),
        CLUSTER_TEST(only_a_large_value_is_freed_off_the_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
