/* The EXPIRE and TTL families, against the replies that Redis 8.8 gives. */
#include <stdio.h>

#include "node/tests/fake_cluster.h"

#define NOT_INTEGER "-ERR value is not an integer or out of range"

static void advance(struct fake_cluster *cluster, int64_t time_ms)
{
    keyspace_advance(node_keyspace(cluster->node), time_ms);
    keyspace_advance(node_keyspace(cluster->replica), time_ms);
}

/* Gives the keys "0", "1" and so on one deadline, on both nodes. */
static void add_crowd(struct fake_cluster *cluster, int count, int64_t deadline)
{
    struct node *nodes[] = {cluster->node, cluster->replica};
    for (int i = 0; i < 2 * count; i++) {
        struct database *database = &node_keyspace(nodes[i % 2])->databases[0];
        char name[16];
        (void)snprintf(name, sizeof name, "%d", i / 2);
        database_set_deadline(database, database_add(database, slice_of(name), KEY_HASH), deadline);
    }
}

static void a_key_lives_until_the_log_time_reaches_its_deadline(void **state)
{
    struct fake_client *client = fake_connect(*state);
    advance(*state, 1000);
    assert_exchange(*state, client, "EXPIRE k 10\r\n", ":0");
    assert_exchange(*state, client, "TTL k\r\n", ":-2");
    assert_exchange(*state, client, "ZADD k 1 a\r\n", ":1");
    assert_exchange(*state, client, "TTL k\r\n", ":-1");
    assert_exchange(*state, client, "EXPIRE k 10\r\n", ":1");
    assert_exchange(*state, client, "ZADD k 2 b\r\n", ":1");
    assert_exchange(*state, client, "PEXPIRETIME k\r\n", ":11000");
    assert_exchange(*state, client, "EXPIRETIME k\r\n", ":11");
    advance(*state, 9500);
    assert_exchange(*state, client, "TTL k\r\n", ":2");
    advance(*state, 10999);
    assert_exchange(*state, client, "TTL k\r\n", ":0");
    assert_exchange(*state, client, "PTTL k\r\n", ":1");
    advance(*state, 11000);
    assert_exchange(*state, client, "EXISTS k\r\n", ":0");
    advance(*state, 5000);
    assert_exchange(*state, client, "ZADD k 1 a\r\n", ":1");
    assert_exchange(*state, client, "TTL k\r\n", ":-1");
    assert_exchange(*state, client, "PEXPIRE k 1\r\n", ":1");
    assert_exchange(*state, client, "PEXPIRETIME k\r\n", ":11001");
    assert_exchange(*state, client, "PERSIST k\r\n", ":1");
    assert_exchange(*state, client, "PERSIST k\r\n", ":0");
    assert_exchange(*state, client, "EXPIREAT k 11\r\n", ":1");
    assert_exchange(*state, client, "EXISTS k\r\n", ":0");
}

static void conditions_take_no_deadline_for_the_latest(void **state)
{
    struct fake_client *client = fake_connect(*state);
    assert_exchange(*state, client, "HSET k f v\r\n", ":1");
    assert_exchange(*state, client, "EXPIREAT k 50 XX\r\n", ":0");
    assert_exchange(*state, client, "EXPIREAT k 50 GT\r\n", ":0");
    assert_exchange(*state, client, "EXPIREAT k 50 XX LT\r\n", ":0");
    assert_exchange(*state, client, "EXPIREAT k 50 LT\r\n", ":1");
    assert_exchange(*state, client, "EXPIREAT k 60 NX\r\n", ":0");
    assert_exchange(*state, client, "EXPIREAT k 50 GT\r\n", ":0");
    assert_exchange(*state, client, "EXPIREAT k 50 LT\r\n", ":0");
    assert_exchange(*state, client, "EXPIREAT k -1 GT\r\n", ":0");
    assert_exchange(*state, client, "EXPIREAT k 60 xx gt\r\n", ":1");
    assert_exchange(*state, client, "EXPIRETIME k\r\n", ":60");
    assert_exchange(*state, client, "EXPIRE k x soon\r\n", "-ERR Unsupported option soon");
    assert_exchange(*state, client, "EXPIRE k 1 GT LT\r\n",
                    "-ERR GT and LT options at the same time are not compatible");
    assert_exchange(*state, client, "EXPIRE k 1 NX LT\r\n",
                    "-ERR NX and XX, GT or LT options at the same time are not compatible");
}

static void deadlines_keep_all_their_bits_and_never_overflow(void **state)
{
    struct fake_client *client = fake_connect(*state);
    advance(*state, 1000);
    assert_exchange(*state, client, "HSET k f v\r\n", ":1");
    assert_exchange(*state, client, "PEXPIREAT k 9223372036854775807\r\n", ":1");
    assert_exchange(*state, client, "PEXPIRETIME k\r\n", ":9223372036854775807");
    assert_exchange(*state, client, "EXPIRETIME k\r\n", ":9223372036854776");
    assert_exchange(*state, client, "PEXPIREAT k 4611686018427387904\r\n", ":1");
    assert_exchange(*state, client, "PEXPIREAT k 4611686018427387903 LT\r\n", ":1");
    assert_exchange(*state, client, "PEXPIRETIME k\r\n", ":4611686018427387903");
    assert_exchange(*state, client, "PEXPIRE absent 9223372036854775807\r\n",
                    "-ERR invalid expire time in 'pexpire' command");
    assert_exchange(*state, client, "EXPIREAT k 9223372036854776\r\n",
                    "-ERR invalid expire time in 'expireat' command");
    assert_exchange(*state, client, "EXPIRE k -9223372036854776\r\n",
                    "-ERR invalid expire time in 'expire' command");
    assert_exchange(*state, client, "EXPIRE k 1.5\r\n", NOT_INTEGER);
    assert_exchange(*state, client, "PEXPIRE k -9223372036854775808\r\n", ":1");
    assert_exchange(*state, client, "EXISTS k\r\n", ":0");
}

static void keys_that_fall_due_together_vanish_at_once_and_are_removed_in_steps(void **state)
{
    struct fake_client *client = fake_connect(*state);
    struct keyspace *keyspace = node_keyspace(((struct fake_cluster *)*state)->node);
    add_crowd(*state, 100000, 50);
    assert_exchange(*state, client, "HSET last f v\r\n", ":1");
    assert_exchange(*state, client, "PEXPIREAT last 51\r\n", ":1");
    advance(*state, 51);
    assert_in_range(keyspace->databases[0].keys.size, 90000, 100000);

    uint64_t change_count = keyspace->change_count;
    assert_exchange(*state, client, "DBSIZE\r\n", ":0");
    assert_exchange(*state, client, "KEYS *\r\n", "*0");
    assert_exchange(*state, client, "SCAN 0 COUNT 1000000\r\n", "*2 $1 0 *0");
    assert_exchange(*state, client, "HGET last f\r\n", "$-1");
    assert_exchange(*state, client, "HGET last f\r\nHLEN last\r\n", "$-1 :0"); /* prefetched */
    assert_int_equal(keyspace->change_count, change_count);
    assert_exchange(*state, client, "PERSIST last\r\n", ":0");
    assert_exchange(*state, client, "ZADD last 1 m\r\n", ":1");

    while (keyspace->next_deadline <= 51)
        advance(*state, 51);
    assert_int_equal(keyspace->databases[0].keys.size, 1);
    assert_exchange(*state, client, "ZSCORE last m\r\n", "$1 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(a_key_lives_until_the_log_time_reaches_its_deadline),
        CLUSTER_TEST(conditions_take_no_deadline_for_the_latest),
        CLUSTER_TEST(deadlines_keep_all_their_bits_and_never_overflow),
        CLUSTER_TEST(keys_that_fall_due_together_vanish_at_once_and_are_removed_in_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
