/* What small things take, and that the keyspace counts what the allocator hands out. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "node/keyspace/boards.h"
#include "node/keyspace/hash.h"
#include "node/keyspace/sorted_set.h"
#include "node/tests/fake_cluster.h"
#include "node/tests/fake_scripts.h"

enum {
    COUNT = 20000,
    LONGEST = 1024,
};

struct shape {
    enum key_type type;
    size_t name_size; /* of a key */
    size_t text_size; /* of a member, or of a field and its value together */
    size_t elements_per_key;
    size_t most_bytes; /* for each element, with its share of its key */
};

static const struct shape shapes[] = {
    {KEY_SORTED_SET, 16, 15, 1, 74},     {KEY_HASH, 16, 17, 1, 74},
    {KEY_SORTED_SET, 16, 65, 1, 210},    {KEY_SORTED_SET, 16, 200, 1, 340},
    {KEY_SORTED_SET, 16, 1024, 5, 1100}, {KEY_SORTED_SET, 200, 15, 1, 290},
    {KEY_SORTED_SET, 16, 15, 20, 24},    {KEY_SORTED_SET, 16, 15, 200, 50},
    {KEY_SORTED_SET, 16, 15, COUNT, 38}, {KEY_HASH, 16, 20, COUNT, 58},
};

static uint64_t draw(struct host *host)
{
    (void)host;
    return 1;
}

static struct slice numbered(char text[LONGEST + 1], size_t size, unsigned number)
{
    (void)snprintf(text, LONGEST + 1, "%0*u", (int)size, number);
    return (struct slice){text, size};
}

static void add(struct database *database, const struct shape *shape, unsigned number)
{
    char text[LONGEST + 1];
    struct slice name = numbered(text, shape->name_size, number / shape->elements_per_key);
    struct key *key = database_find(database, name);
    if (key == NULL)
        key = database_add(database, name, shape->type);
    if (shape->type == KEY_HASH)
        hash_set(database, key, numbered(text, shape->text_size - 5, number), slice_of("value"));
    else
        sorted_set_upsert(database, key, numbered(text, shape->text_size, number),
                          number * 7919 % 1000003, 0);
}

/* Constant under a sanitizer, which has an allocator of its own. glibc's cache of small free chunks
 * counts as in use, so that is filled up first. */
static size_t allocated_bytes(void)
{
    for (size_t size = 24; size <= 1032; size += 16) {
        void *chunks[32];
        for (size_t i = 0; i < COUNT_OF(chunks); i++)
            chunks[i] = must_malloc(size);
        for (size_t i = 0; i < COUNT_OF(chunks); i++)
            free(chunks[i]);
    }
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

static void each_shape_is_small_and_is_counted_as_the_allocator_counts_it(void **state)
{
    (void)state;
    struct host host = {.random = draw};
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        struct keyspace *keyspace = keyspace_create(&host);
        size_t before = allocated_bytes();
        for (unsigned number = 0; number < COUNT; number++)
            add(keyspace->databases, shape, number);
        size_t counted = keyspace_memory(keyspace), taken = allocated_bytes() - before;
        assert_in_range(counted, COUNT * shape->text_size, COUNT * shape->most_bytes);
        if (taken > 0)
            assert_in_range(counted, taken - taken / 50 - 8192, taken + taken / 50 + 8192);
        keyspace_destroy(keyspace);
    }
}

static void slots_are_used_again_and_empty_slabs_are_freed(void **state)
{
    (void)state;
    static struct {
        unsigned *memory;
        unsigned slot;
    } taken[COUNT];
    size_t before = allocated_bytes();
    struct slabs *slabs = slabs_create();
    for (unsigned i = 0; i < COUNT; i++)
        *(taken[i].memory = slabs_take(slabs, 64, &taken[i].slot)) = i;
    size_t full = allocated_bytes();
    for (unsigned i = 0; i < COUNT; i += 3)
        slabs_give(taken[i].memory, 64, taken[i].slot);
    for (unsigned i = 0; i < COUNT; i += 3)
        *(taken[i].memory = slabs_take(slabs, 64, &taken[i].slot)) = i;
    assert_true(allocated_bytes() <= full + 8192);

    for (unsigned i = 0; i < COUNT; i++) {
        if (i == COUNT - 1) {
            assert_true(allocated_bytes() <= before + 32768);
            slabs_destroy(slabs);
        }
        assert_int_equal(*taken[i].memory, i);
        slabs_give(taken[i].memory, 64, taken[i].slot);
    }
}

static void the_room_between_keys_counts_while_only_keys_of_their_size_can_use_it(void **state)
{
    (void)state;
    struct host host = {.random = draw};
    struct keyspace *keyspace = keyspace_create(&host);
    struct database *database = keyspace->databases;
    const unsigned count = 10 * COUNT;
    for (unsigned number = 0; number < count; number++)
        add(database, &shapes[0], number);
    size_t full = keyspace_footprint(keyspace);
    assert_int_equal(full, keyspace_memory(keyspace));

    char text[LONGEST + 1];
    for (unsigned number = 0; number < count; number++) {
        if (number % 50 != 0)
            database_remove(database, database_find(database, numbered(text, 16, number)));
    }
    assert_in_range(keyspace_footprint(keyspace), full / 2, full - full / 16);
    for (unsigned number = 0; number < count; number++)
        add(database, &shapes[0], number);
    assert_int_equal(keyspace_footprint(keyspace), full);
    for (unsigned number = 0; number < count; number++)
        database_remove(database, database_find(database, numbered(text, 16, number)));
    assert_int_equal(keyspace_footprint(keyspace), 0);
    keyspace_destroy(keyspace);
}

static void names_and_boards_are_kept_on_both_sides_of_each_change_of_layout(void **state)
{
    (void)state;
    struct host host = {.random = draw};
    struct keyspace *keyspace = keyspace_create(&host);
    struct board board = {.created = true, .cap = 12345};
    char text[LONGEST + 1];
    for (unsigned size = 0; size < 300; size++)
        sorted_set_make_board(keyspace->databases, numbered(text, size, 1), board);
    for (unsigned size = 0; size < 300; size++) {
        struct key *key = database_find(keyspace->databases, numbered(text, size, 1));
        assert_int_equal(board_code(key_board(key)), board_code(board));
        database_remove(keyspace->databases, key);
    }
    assert_int_equal(keyspace_memory(keyspace) | keyspace->digest, 0);
    keyspace_destroy(keyspace);
}

static void the_encoding_follows_the_limit_on_members_and_is_undone_with_them(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    assert_exchange(cluster, client,
                    "CONFIG SET zset-max-listpack-value 3\nZADD z 1 abc\nOBJECT ENCODING z\n",
                    "+OK :1 $8 listpack");
    fake_send_script(client, "EVAL", "redis.call('ZADD', 'z', 2, 'abcd') return ('x'):rep(2^28)",
                     "0");
    fake_settle(cluster);
    client->received.size = 0;
    assert_int_equal(
        zset_memory(&database_find(node_keyspace(cluster->node)->databases, slice_of("z"))->zset),
        0);
    assert_exchange(cluster, client,
                    "OBJECT ENCODING z\nZADD z 2 abcd\nZREM z abcd\nOBJECT ENCODING z\n",
                    "$8 listpack :1 :1 $8 skiplist");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_shape_is_small_and_is_counted_as_the_allocator_counts_it),
        cmocka_unit_test(slots_are_used_again_and_empty_slabs_are_freed),
        cmocka_unit_test(the_room_between_keys_counts_while_only_keys_of_their_size_can_use_it),
        cmocka_unit_test(names_and_boards_are_kept_on_both_sides_of_each_change_of_layout),
        CLUSTER_TEST(the_encoding_follows_the_limit_on_members_and_is_undone_with_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
