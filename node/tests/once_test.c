/* ONCE. The fixture also checks that a replica ends up with the same data and tokens. */
#include <stdio.h>

#include "node/tests/fake_cluster.h"

#define OTHER_COMMAND "-ERR this token was already used for another command"

enum {
    MANY = 12000 /* tokens: more than one entry frees */
};

static void a_repeat_gets_the_first_reply_and_does_nothing(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    assert_exchange(cluster, client, "ONCE t ZINCRBY z 5 a\nZINCRBY z 1 a\n", "$1 5 $1 6");
    assert_exchange(cluster, fake_connect(cluster), "once t zincrby z 5 a\nZSCORE z a\nDBSIZE\n",
                    "$1 5 $1 6 :1");
}

static void a_token_belongs_to_one_command(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    assert_exchange(cluster, client, "ONCE t ZADD z 1 ab\n", ":1");
    assert_exchange(cluster, client, "ONCE t ZADD z 2 ab\n", OTHER_COMMAND);
    assert_exchange(cluster, client, "ONCE t ZINCRBY z 1 ab\n", OTHER_COMMAND);
    assert_exchange(cluster, client, "ONCE u DEL a bc\nONCE u DEL ab c\n", ":0 " OTHER_COMMAND);
    assert_exchange(cluster, client, "SELECT 1\nONCE t ZADD z 1 ab\nDBSIZE\n",
                    "+OK " OTHER_COMMAND " :0");
}

static struct buffer exchange(struct fake_cluster *cluster, struct fake_client *client,
                              const char *text)
{
    fake_send(client, text);
    fake_settle(cluster);
    struct buffer received = client->received;
    client->received = (struct buffer){0};
    return received;
}

static void either_protocol_gets_what_the_plain_command_would_give(void **state)
{
    static const char *const writes[] = {
        "ZPOPMIN z",      "ZPOPMAX z 2",        "ZPOPMIN no 2",    "ZMPOP 1 z MIN COUNT 2",
        "ZMPOP 1 no MIN", "ZADD z NX INCR 1 a", "ZINCRBY z 0.5 a", "ZINCRBY z inf a",
        "RENAME z y",     "RENAME no y",        "HSET z f v",      "DEL z",
    };
    static const char reset[] = "FLUSHALL\nZADD z 1 a 2.5 b 3 \"c\\r\\n*2\"\n";
    struct fake_cluster *cluster = *state;
    struct fake_client *clients[] = {fake_connect(cluster), fake_connect(cluster)};
    struct buffer hello = exchange(cluster, clients[1], "HELLO 3\n");
    buffer_release(&hello);

    for (size_t round = 0; round < 4 * COUNT_OF(writes); round++) {
        struct fake_client *client = clients[(round ^ round / 2) % 2];
        char plain[64], wrapped[64];
        (void)snprintf(plain, sizeof plain, "%s\n", writes[round / 4]);
        (void)snprintf(wrapped, sizeof wrapped, "ONCE %zu %s\n", round / 2, writes[round / 4]);
        assert_exchange(cluster, client, reset, "+OK :3");
        struct buffer expected = exchange(cluster, client, plain);
        assert_exchange(cluster, client, reset, "+OK :3");
        struct buffer actual = exchange(cluster, client, wrapped);
        assert_int_equal(actual.size, expected.size);
        assert_memory_equal(actual.data, expected.data, expected.size);
        buffer_release(&expected);
        buffer_release(&actual);
    }
}

static void an_error_is_kept_unless_the_arguments_alone_caused_it(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    assert_exchange(cluster, client, "ONCE t RENAME z y\nZADD z 1 a\nONCE t RENAME z y\n",
                    "-ERR no such key :1 -ERR no such key");
    assert_exchange(cluster, client, "ONCE u ZINCRBY z x a\nONCE u ZINCRBY z 1 a\n",
                    "-ERR value is not a valid float $1 2");
}

static void what_it_cannot_run_is_refused(void **state)
{
    static const char *const cases[][2] = {
        {"ONCE t\n", "-ERR wrong number of arguments for 'once' command"},
        {"ONCE t ZADD z\n", "-ERR wrong number of arguments for 'zadd' command"},
        {"ONCE t NO\n", "-ERR unknown command 'NO'"},
        {"ONCE t serve-waiters\n", "-ERR unknown command 'serve-waiters'"},
        {"ONCE t ZCARD z\n", "-ERR ONCE takes a write, and 'zcard' is not one"},
        {"ONCE t EXEC\n", "-ERR ONCE takes a write, and 'exec' is not one"},
        {"ONCE t ONCE u DEL z\n", "-ERR ONCE calls can not be nested"},
        {"ONCE t BZPOPMIN z 0\n",
         "-ERR ONCE cannot wait, so it does not take 'bzpopmin'; use 'zpopmin'"},
        {"ONCE \"\" DEL z\n", "-ERR the token has 0 bytes, and must have 1 to 256"},
    };
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_exchange(cluster, client, cases[i][0], cases[i][1]);
    char text[600];
    (void)snprintf(text, sizeof text, "ONCE %0257d DEL z\nONCE %0256d DEL z\n", 0, 0);
    assert_exchange(cluster, client, text,
                    "-ERR the token has 257 bytes, and must have 1 to 256 :0");
}

static void in_a_transaction_a_token_is_used_only_if_exec_runs_it(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    assert_exchange(cluster, client, "WATCH z\nZADD z 1 a\nMULTI\nONCE t ZINCRBY z 1 a\nEXEC\n",
                    "+OK :1 +OK +QUEUED *-1");
    assert_exchange(cluster, client, "MULTI\nONCE t ZINCRBY z 1 a\nONCE u ZCARD z\nEXEC\n",
                    "+OK +QUEUED -ERR ONCE takes a write, and 'zcard' is not one -EXECABORT "
                    "Transaction discarded because of previous errors.");
    assert_exchange(cluster, client, "MULTI\nONCE t ZINCRBY z 2 a\nONCE t ZINCRBY z 2 a\nEXEC\n",
                    "+OK +QUEUED +QUEUED *2 $1 3 $1 3");
}

static void a_token_outlasts_flushall_and_snapshots_until_its_time_is_up(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fake_advance(cluster, 5000);
    fake_send(client, "ONCE t ZINCRBY z 1 a\n");
    fake_turn(cluster);
    fake_skip_by_snapshot(cluster);
    struct buffer skipped = fake_fail_proposal(cluster, OUTCOME_UNKNOWN);
    buffer_release(&skipped);
    assert_exchange(cluster, client, "FLUSHALL\n", "-TIMEOUT +OK");

    fake_advance(cluster, 5000 + FAKE_RETENTION_MS - 1);
    assert_exchange(cluster, client, "ONCE t ZINCRBY z 1 a\nEXISTS z\n", "$1 1 :0");
    size_t memory = keyspace_memory(node_keyspace(cluster->node));
    fake_advance(cluster, 5000 + FAKE_RETENTION_MS);
    assert_true(keyspace_memory(node_keyspace(cluster->node)) < memory);
    assert_exchange(cluster, client, "ONCE t ZINCRBY z 1 a\nEXISTS z\n", "$1 1 :1");
}

static void a_huge_reply_is_given_but_not_kept(void **state)
{
    enum {
        MEMBER_SIZE = 33 << 20
    };
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fake_store_large_member(cluster, "z", MEMBER_SIZE);
    fake_store_large_member(cluster, "z", MEMBER_SIZE + 1);
    struct buffer first = exchange(cluster, client, "ONCE t ZPOPMIN z 2\n");
    assert_true(first.size > 2 * MEMBER_SIZE);
    buffer_release(&first);
    assert_exchange(cluster, client, "ONCE t ZPOPMIN z 2\n",
                    "-ERR the command took effect, but its reply was too large to keep");
}

/* Applies an empty entry on both nodes. */
static void tick(struct fake_cluster *cluster, int64_t time_ms, bool rewinds)
{
    struct committed entry = {.time_ms = time_ms, .rewinds = rewinds, .version = 2};
    assert_true(!rewinds || cluster->machine->may_rewind(cluster->machine));
    cluster->machine->apply(cluster->machine, &entry);
    node_machine(cluster->replica)->apply(node_machine(cluster->replica), &entry);
}

/* Tokens of 36 bytes, each of which counts one up. Its reply must be its own number plus `lead`. */
static void count_up(struct fake_cluster *cluster, struct fake_client *client, int first, int end,
                     int lead)
{
    for (int number = first; number < end;) {
        struct buffer commands = {0}, replies = {0};
        for (int batch = 0; batch < 100 && number < end; batch++, number++) {
            buffer_printf(&commands, "ONCE %036d EX %d HINCRBY h count 1\n", number,
                          10 + number % 3);
            buffer_printf(&replies, "%s:%d", batch > 0 ? " " : "", number + lead);
        }
        buffer_append(&commands, "", 1);
        buffer_append(&replies, "", 1);
        assert_exchange(cluster, client, commands.data, replies.data);
        buffer_release(&commands);
        buffer_release(&replies);
    }
}

static void a_token_with_a_number_takes_at_most_100_bytes(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    assert_exchange(cluster, client, "HSET h count 999999\n", ":1");
    count_up(cluster, client, 0, MANY, 1000000);
    assert_in_range(keyspace_memory(node_keyspace(cluster->node)), 36 * MANY, 100 * MANY);
    count_up(cluster, client, 0, MANY, 1000000);
}

static void an_idle_cluster_frees_its_tokens_a_part_at_a_time(void **state)
{
    struct fake_cluster *cluster = *state;
    struct keyspace *keyspace = node_keyspace(cluster->node);
    const struct database *internal = &keyspace->databases[INTERNAL_DATABASE];
    size_t key_count = database_size(internal);
    count_up(cluster, fake_connect(cluster), 0, MANY, 1);
    tick(cluster, 20000, false);
    assert_true(keyspace_memory(keyspace) > 36 * MANY / 2);
    while (keyspace->next_deadline != INT64_MAX)
        tick(cluster, keyspace->next_deadline, false);
    assert_int_equal(database_size(internal), key_count);
    assert_true(keyspace_memory(keyspace) < 1000);
}

/* Most of the first tokens have yet to be swept when others get the same deadlines. */
static void a_rewind_brings_no_token_back_and_mixes_none_up(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    count_up(cluster, client, 0, MANY, 1);
    tick(cluster, 20000, false);
    tick(cluster, 0, true);
    count_up(cluster, client, MANY, 2 * MANY, 1);
    count_up(cluster, client, 0, MANY, 2 * MANY + 1);
    count_up(cluster, client, MANY, 2 * MANY, 1);
    count_up(cluster, client, 0, MANY, 2 * MANY + 1);
}

static void each_token_lives_for_its_own_time(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    count_up(cluster, client, 0, 3, 1);
    tick(cluster, 10999, false);
    count_up(cluster, client, 1, 3, 1);
    count_up(cluster, client, 0, 1, 4);
    tick(cluster, 11000, false);
    count_up(cluster, client, 2, 3, 1);
    count_up(cluster, client, 1, 2, 4);
}

static void replies_of_every_length_are_kept_at_any_time(void **state)
{
    static const int64_t times_ms[] = {0, INT64_C(1) << 42, INT64_C(1) << 50};
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    for (size_t i = 0; i < COUNT_OF(times_ms); i++) {
        tick(cluster, times_ms[i], false);
        for (int size = 1; size < 80; size++) {
            char text[200], reply[200];
            (void)snprintf(text, sizeof text, "ZADD z 1 %0*d\n", size, 7);
            assert_exchange(cluster, client, text, ":1");
            (void)snprintf(text, sizeof text, "ONCE %d ZPOPMIN z\n", size);
            (void)snprintf(reply, sizeof reply, "*2 $%d %0*d $1 1", size, size, 7);
            assert_exchange(cluster, client, text, reply);
            assert_exchange(cluster, client, text, reply);
        }
    }
}

static void a_token_of_version_1_is_a_key_and_outlasts_the_rise(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    const struct database *internal = &node_keyspace(cluster->node)->databases[INTERNAL_DATABASE];
    cluster->applier.status.cluster_version = 1;
    assert_exchange(cluster, client, "ONCE t ZINCRBY z 1 a\n", "$1 1");
    assert_non_null(database_find(internal, slice_of("once:t")));
    assert_int_equal(database_size(internal), 1);
    cluster->applier.status.cluster_version = 2;
    assert_exchange(cluster, client, "ONCE u ZINCRBY z 1 a\nONCE t ZINCRBY z 1 a\nONCE t DEL z\n",
                    "$1 2 $1 1 " OTHER_COMMAND);
    tick(cluster, FAKE_RETENTION_MS, false);
    assert_exchange(cluster, client, "ONCE t ZINCRBY z 1 a\n", "$1 3");
}

static void getkeys_gives_the_keys_of_its_command(void **state)
{
    struct fake_cluster *cluster = *state;
    assert_exchange(cluster, fake_connect(cluster), "COMMAND GETKEYS ONCE t ZUNIONSTORE d 1 a\n",
                    "*2 $1 d $1 a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(a_repeat_gets_the_first_reply_and_does_nothing),
        CLUSTER_TEST(a_token_belongs_to_one_command),
        CLUSTER_TEST(either_protocol_gets_what_the_plain_command_would_give),
        CLUSTER_TEST(an_error_is_kept_unless_the_arguments_alone_caused_it),
        CLUSTER_TEST(what_it_cannot_run_is_refused),
        CLUSTER_TEST(in_a_transaction_a_token_is_used_only_if_exec_runs_it),
        CLUSTER_TEST(a_token_outlasts_flushall_and_snapshots_until_its_time_is_up),
        CLUSTER_TEST(a_huge_reply_is_given_but_not_kept),
        CLUSTER_TEST(a_token_with_a_number_takes_at_most_100_bytes),
        CLUSTER_TEST(an_idle_cluster_frees_its_tokens_a_part_at_a_time),
        CLUSTER_TEST(a_rewind_brings_no_token_back_and_mixes_none_up),
        CLUSTER_TEST(each_token_lives_for_its_own_time),
        CLUSTER_TEST(replies_of_every_length_are_kept_at_any_time),
        CLUSTER_TEST(a_token_of_version_1_is_a_key_and_outlasts_the_rise),
        CLUSTER_TEST(getkeys_gives_the_keys_of_its_command),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
