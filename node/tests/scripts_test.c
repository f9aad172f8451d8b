/* The commands that run and keep scripts. Conversions and error texts are compared with Redis's in
 * cluster-tests/e2e/differential_scripts_test.py. */
#include <inttypes.h>
#include <stdio.h>

#include "node/scripting/store.h"
#include "node/tests/fake_scripts.h"

#define NO_SCRIPT "-NOSCRIPT No matching script. Please use EVAL."
#define INCREMENT "return redis.call('zincrby','z',1,'a')"

static void send_name(struct fake_client *client, const char *before, const char *source,
                      const char *after)
{
    struct script_name name = script_name_of(slice_of(source));
    char text[160];
    (void)snprintf(text, sizeof text, "%s %.40s %s\n", before, name.digits, after);
    fake_send(client, text);
}

static void assert_by_name(struct fake_cluster *cluster, struct fake_client *client,
                           const char *before, const char *source, const char *after,
                           const char *expected)
{
    send_name(client, before, source, after);
    assert_exchange(cluster, client, "", expected);
}

/* Takes a turn, and checks what the commands that were sent wait for. */
static void assert_waits_for_log(struct fake_cluster *cluster, bool expected)
{
    fake_turn(cluster);
    assert_int_equal(cluster->applier.proposals.count, expected);
    assert_int_equal(cluster->applier.read_indexes.count, !expected);
    fake_settle(cluster);
}

static void a_script_is_known_after_eval_or_load_until_a_flush(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    assert_by_name(cluster, client, "EVALSHA", INCREMENT, "0", NO_SCRIPT);
    fake_send_script(client, "EVAL", INCREMENT, "0");
    assert_by_name(cluster, client, "EVALSHA", INCREMENT, "0", "$1 1 $1 2");
    assert_exchange(cluster, client, "SCRIPT LOAD \"return 1\"\nFLUSHALL\n",
                    "$40 e0e1f9fabfc9d4800c877a703b823ac0578ff8db +OK");
    assert_exchange(cluster, client, "EVALSHA E0E1F9FABFC9D4800C877A703B823AC0578FF8DB 0\n", ":1");
    assert_by_name(cluster, client, "SCRIPT EXISTS no", INCREMENT, "", "*2 :0 :1");
    fake_send(client, "SCRIPT FLUSH\n");
    assert_by_name(cluster, client, "EVALSHA", "return 1", "0", "+OK " NO_SCRIPT);
}

static void a_snapshot_brings_the_scripts(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fake_send(client, "SCRIPT LOAD \"" INCREMENT "\"\n");
    fake_turn(cluster);
    fake_skip_by_snapshot(cluster);
    struct buffer skipped = fake_fail_proposal(cluster, OUTCOME_UNKNOWN);
    buffer_release(&skipped);
    assert_by_name(cluster, client, "EVALSHA", INCREMENT, "0", "-TIMEOUT $1 1");
}

static void made_up_scripts_push_out_only_the_unused_and_unloaded(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fake_send(client, "EVAL \"return -1\" 0\nEVAL \"return -2\" 0\nEVAL \"return -3\" 0\n"
                      "SCRIPT LOAD \"return -1\"\n");
    for (int i = 0; i < 600; i++) {
        char source[32];
        (void)snprintf(source, sizeof source, "return %d", i);
        send_name(client, "EVALSHA", "return -2", "0");
        fake_eval(cluster, client, source);
    }
    client->received.size = 0;
    assert_by_name(cluster, client, "EVALSHA", "return -1", "0", ":-1");
    assert_by_name(cluster, client, "EVALSHA", "return -2", "0", ":-2");
    assert_by_name(cluster, client, "EVALSHA", "return -3", "0", NO_SCRIPT);

    for (int i = 0; i < 40; i++) {
        struct buffer source = {0};
        buffer_printf(&source, "return %*d", 1000000, i);
        fake_eval(cluster, client, source.data);
        buffer_release(&source);
    }
    assert_in_range(keyspace_memory(node_keyspace(cluster->node)), 15 << 20, 17 << 20);
}

static void a_script_that_cannot_write_needs_only_a_read_index(void **state)
{
    static const char flagged[] = "\xef\xbb\xbf#!lua flags=no-writes\r\nreturn #ARGV\r\n";
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fake_send_script(client, "EVAL_RO", "return KEYS[1]", "1 k");
    assert_waits_for_log(cluster, false);
    send_name(client, "EVALSHA_RO", "return KEYS[1]", "1 j");
    assert_waits_for_log(cluster, false);
    assert_by_name(cluster, client, "EVALSHA", "return KEYS[1]", "1 k", "$1 k $1 j " NO_SCRIPT);

    fake_send_script(client, "EVAL", flagged, "0");
    assert_waits_for_log(cluster, true); /* which makes it known */
    fake_send_script(client, "EVAL", flagged, "0 a");
    send_name(client, "EVALSHA", flagged, "0 a b");
    assert_waits_for_log(cluster, false);
    assert_received(client, ":0 :1 :2");
}

static void only_a_read_goes_by_the_clock_of_its_node(void **state)
{
    static const char source[] = "return {redis.call('time')[1], redis.call('pttl', 'z')}";
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    cluster->now_ms = 1700000000000;
    int64_t now_ms = host_wall_ms(&cluster->host);
    fake_advance(cluster, now_ms - 5000);
    assert_exchange(cluster, client, "ZADD z 1 a\nPEXPIRE z 8000\n", ":1 :1");
    fake_send_script(client, "EVAL_RO", source, "0");
    assert_waits_for_log(cluster, false);
    char expected[80];
    (void)snprintf(expected, sizeof expected, "*2 $10 %" PRId64 " :3000 *2 $10 %" PRId64 " :8000",
                   now_ms / 1000, now_ms / 1000 - 5);
    assert_eval(cluster, client, source, expected);
}

static void a_script_may_call_only_commands_on_data(void **state)
{
    static const char *const refused[] = {
        "RAFT DIGEST", "RAFT SNAPSHOT",  "CONFIG SET a b",    "CLIENT KILL ID 1", "INFO",
        "MULTI",       "WATCH z",        "ONCE t DEL z",      "EVAL 1 0",         "SCRIPT FLUSH",
        "HELLO 3",     "MEMORY USAGE z", "OBJECT ENCODING z",
    };
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        char rest[40];
        (void)snprintf(rest, sizeof rest, "0 %s", refused[i]);
        fake_send_script(client, "EVAL", "return redis.call(unpack(ARGV))", rest);
        fake_settle(cluster);
        assert_received_part(client, "command is not allowed from script");
    }
    fake_eval(cluster, client, "#!lua flags=no-writes\nredis.call('del', 'z')");
    assert_received_part(client, "Write commands are not allowed from read-only scripts");
    assert_eval(cluster, client, "return redis.call('bzpopmin', 'z', 0)", "$-1");
}

static void a_script_that_fails_keeps_its_writes(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fake_eval(cluster, client, "redis.call('zadd', 'z', 1, 'a') error('oops')");
    assert_received_part(client, "-ERR user_script:1: oops script: ");
    assert_exchange(cluster, client, "ZCARD z\n", ":1");
}

static void scripts_run_in_their_places_in_a_transaction(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fake_send(client, "MULTI\nEVAL \"" INCREMENT "\" 0\n"
                      "EVAL_RO \"return redis.call('zscore','z','a')\" 0\n");
    send_name(client, "EVALSHA", INCREMENT, "0");
    assert_exchange(cluster, client, "EXEC\n", "+OK +QUEUED +QUEUED +QUEUED *3 $1 1 $1 1 $1 2");
}

static void once_follows_a_client_from_evalsha_to_eval_and_back(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    assert_by_name(cluster, client, "ONCE t EVALSHA", INCREMENT, "0", NO_SCRIPT);
    assert_exchange(cluster, client, "ONCE t EVAL \"" INCREMENT "\" 0\nSCRIPT FLUSH\n", "$1 1 +OK");
    assert_by_name(cluster, client, "ONCE t EVALSHA", INCREMENT, "0", "$1 1");
    assert_exchange(cluster, client, "ONCE t EVAL \"return 1\" 0\n",
                    "-ERR this token was already used for another command");

    static const char imitation[] =
        "ONCE u EVAL \"redis.call('zincrby','z',1,'a') return {err='NOSCRIPT'}\" 0\n";
    fake_send(client, imitation);
    fake_send(client, imitation);
    assert_exchange(cluster, client, "ZSCORE z a\n", "-NOSCRIPT -NOSCRIPT $1 2");
}

static void once_keeps_every_type_of_result_for_either_protocol(void **state)
{
    static const char call[] =
        "ONCE t EVAL \"redis.setresp(3) return {true, {map={a={double=1.5}}}, {set={b=1}}, "
        "{big_number='7'}, {verbatim_string={format='md', string='hi'}}, type}\" 0\n";
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    assert_exchange(cluster, client, call, "*6 :1 *2 $1 a $3 1.5 *1 $1 b $1 7 $2 hi $-1");
    fake_send(client, "HELLO 3\n");
    fake_settle(cluster);
    assert_received_part(client, "proto");
    assert_exchange(cluster, client, call, "*6 #t %1 $1 a ,1.5 ~1 $1 b (7 =6 md :hi _");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(a_script_is_known_after_eval_or_load_until_a_flush),
        CLUSTER_TEST(a_snapshot_brings_the_scripts),
        CLUSTER_TEST(made_up_scripts_push_out_only_the_unused_and_unloaded),
        CLUSTER_TEST(a_script_that_cannot_write_needs_only_a_read_index),
        CLUSTER_TEST(only_a_read_goes_by_the_clock_of_its_node),
        CLUSTER_TEST(a_script_may_call_only_commands_on_data),
        CLUSTER_TEST(a_script_that_fails_keeps_its_writes),
        CLUSTER_TEST(scripts_run_in_their_places_in_a_transaction),
        CLUSTER_TEST(once_follows_a_client_from_evalsha_to_eval_and_back),
        CLUSTER_TEST(once_keeps_every_type_of_result_for_either_protocol),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
