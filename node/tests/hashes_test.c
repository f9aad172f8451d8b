/* Commands on hashes, against the replies that Redis 8.8 gives. */
#include <stdio.h>

#include "node/commands/command.h"
#include "node/tests/fake_cluster.h"

#define NOT_INTEGER "-ERR value is not an integer or out of range"
#define BYTES_64 "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void a_small_hash_keeps_the_order_of_insertion(void **state)
{
    struct fake_client *client = fake_connect(*state);
    assert_exchange(*state, client, "HSET h c 1 a 2 c 3\r\n", ":2");
    assert_exchange(*state, client, "HMSET h b 4 a longer\r\n", "+OK");
    assert_exchange(*state, client, "HSETNX h a 5\r\n", ":0");
    assert_exchange(*state, client, "HSETNX h d 6\r\n", ":1");
    assert_exchange(*state, client, "HGETALL h\r\n",
                    "*8 $1 c $1 3 $1 a $6 longer $1 b $1 4 $1 d $1 6");
    assert_exchange(*state, client, "HDEL h c x c\r\n", ":1");
    assert_exchange(*state, client, "HSET h c 7 a 8\r\n", ":1");
    assert_exchange(*state, client, "HKEYS h\r\n", "*4 $1 a $1 b $1 d $1 c");
    assert_exchange(*state, client, "HVALS h\r\n", "*4 $1 8 $1 4 $1 6 $1 7");
    assert_exchange(*state, client, "HMGET h b x\r\n", "*2 $1 4 $-1");
    assert_exchange(*state, client, "HEXISTS h b\r\n", ":1");
    assert_exchange(*state, client, "HLEN h\r\n", ":4");
    assert_exchange(*state, client, "HSCAN h 0 MATCH [cd] COUNT 1\r\n",
                    "*2 $1 0 *4 $1 d $1 6 $1 c $1 7");
    assert_exchange(*state, client, "HSCAN h 0 MATCH a NOVALUES\r\n", "*2 $1 0 *1 $1 a");
    assert_exchange(*state, client, "HDEL h a b c d\r\n", ":4");
    assert_exchange(*state, client, "EXISTS h\r\n", ":0");
}

static void an_absent_key_is_an_empty_hash(void **state)
{
    struct fake_client *client = fake_connect(*state);
    assert_exchange(*state, client, "HSET h a 1 b\r\n",
                    "-ERR wrong number of arguments for 'hset' command");
    assert_exchange(*state, client, "HGET h a\r\n", "$-1");
    assert_exchange(*state, client, "HEXISTS h a\r\n", ":0");
    assert_exchange(*state, client, "HDEL h a\r\n", ":0");
    assert_exchange(*state, client, "HGETALL h\r\n", "*0");
    assert_exchange(*state, client, "HSCAN h 7 COUNT 0\r\n", "*2 $1 0 *0");
    assert_exchange(*state, client, "EXISTS h\r\n", ":0");
}

static void hincrby_takes_only_integers_that_fit(void **state)
{
    struct fake_client *client = fake_connect(*state);
    assert_exchange(*state, client, "HINCRBY h n x\r\n", NOT_INTEGER);
    assert_exchange(*state, client, "HINCRBY h n -5\r\n", ":-5");
    assert_exchange(*state, client, "HINCRBY h n 9223372036854775807\r\n", ":9223372036854775802");
    assert_exchange(*state, client, "HINCRBY h n 6\r\n",
                    "-ERR increment or decrement would overflow");
    assert_exchange(*state, client, "HGET h n\r\n", "$19 9223372036854775802");
    assert_exchange(*state, client, "HSET h n 007\r\n", ":0");
    assert_exchange(*state, client, "HINCRBY h n 1\r\n", "-ERR hash value is not an integer");
}

static void a_hash_becomes_a_table_for_good_past_either_limit(void **state)
{
    struct fake_client *client = fake_connect(*state);
    assert_exchange(*state, client, "HSET value " BYTES_64 " " BYTES_64 "\r\n", ":1");
    assert_exchange(*state, client, "OBJECT ENCODING value\r\n", "$8 listpack");
    assert_exchange(*state, client, "HSET value " BYTES_64 " x" BYTES_64 "\r\n", ":0");
    assert_exchange(*state, client, "HSET value " BYTES_64 " short\r\n", ":0");
    assert_exchange(*state, client, "OBJECT ENCODING value\r\n", "$9 hashtable");
    assert_exchange(*state, client, "HVALS value\r\n", "*1 $5 short");
    assert_exchange(*state, client, "HSET name x" BYTES_64 " 1\r\n", ":1");
    assert_exchange(*state, client, "OBJECT ENCODING name\r\n", "$9 hashtable");

    for (int i = 0; i < 512; i++) {
        char command[32];
        (void)snprintf(command, sizeof command, "HSET many %d v\r\n", i);
        assert_exchange(*state, client, command, ":1");
    }
    assert_exchange(*state, client, "HSET many 0 w\r\n", ":0");
    assert_exchange(*state, client, "OBJECT ENCODING many\r\n", "$8 listpack");
    assert_exchange(*state, client, "HSET many 512 v\r\n", ":1");
    assert_exchange(*state, client, "OBJECT ENCODING many\r\n", "$9 hashtable");
    assert_exchange(*state, client, "HSCAN many 0 MATCH 0 COUNT 1000\r\n", "*2 $1 0 *2 $1 0 $1 w");
}

static void each_type_refuses_the_commands_of_the_other(void **state)
{
    static const char *const commands[] = {
        "HSET z f v", "HMSET z f v", "HSETNX z f v", "HINCRBY z f 1", "HDEL z f",
        "HGET z f",   "HMGET z f",   "HEXISTS z f",  "HLEN z",        "HGETALL z",
        "HKEYS z",    "HVALS z",     "HSCAN z 0",    "ZADD h 1 m",    "ZSCORE h m",
    };
    struct fake_client *client = fake_connect(*state);
    assert_exchange(*state, client, "ZADD z 1 m\r\nHSET h f v\r\n", ":1 :1");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        fake_send(client, commands[i]);
        assert_exchange(*state, client, "\r\n", "-" WRONG_TYPE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(a_small_hash_keeps_the_order_of_insertion),
        CLUSTER_TEST(an_absent_key_is_an_empty_hash),
        CLUSTER_TEST(hincrby_takes_only_integers_that_fit),
        CLUSTER_TEST(a_hash_becomes_a_table_for_good_past_either_limit),
        CLUSTER_TEST(each_type_refuses_the_commands_of_the_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
