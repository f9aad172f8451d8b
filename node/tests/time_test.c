/* TIME, and what a node does when its wall clock or log time is not the cluster's. */
#include "node/tests/fake_scripts.h"

#define MICROSECONDS "local t = redis.call('time') return t[1] * 1e6 + t[2]"
#define LIMITER                                                                                    \
    "local t=redis.call('TIME') if redis.call('ZCARD',KEYS[1])>=10 then return 0 end "             \
    "redis.call('ZADD',KEYS[1],t[1],t[1]..'.'..t[2]) return 1"

enum {
    NOW_MS = 5000,
    HOUR_MS = 3600 * 1000,
};

static struct fake_client *connect_now(struct fake_cluster *cluster)
{
    cluster->now_ms = NOW_MS;
    fake_advance(cluster, NOW_MS);
    return fake_connect(cluster);
}

static void rewind_to(struct fake_cluster *cluster, int64_t time_ms)
{
    struct committed entry = {.time_ms = time_ms, .rewinds = true, .version = 2};
    assert_true(cluster->machine->may_rewind(cluster->machine));
    cluster->machine->apply(cluster->machine, &entry);
    node_machine(cluster->replica)->apply(node_machine(cluster->replica), &entry);
}

static int count_admitted(struct fake_cluster *cluster, const char *before, const char *after)
{
    struct fake_client *client = connect_now(cluster);
    fake_send(client, before);
    for (int i = 0; i < 200; i++)
        fake_send_script(client, "EVAL", LIMITER, "1 rl");
    fake_send(client, after);
    fake_settle(cluster);
    int count = 0;
    for (size_t at = 0; at + 1 < client->received.size; at++)
        count += memcmp(client->received.data + at, ":1", 2) == 0;
    return count;
}

static void a_rate_limiter_admits_its_limit_of_a_pipeline(void **state)
{
    assert_int_equal(count_admitted(*state, "PING\n", "PING\n"), 10);
}

static void a_rate_limiter_admits_its_limit_of_a_transaction(void **state)
{
    assert_int_equal(count_admitted(*state, "MULTI\n", "EXEC\n"), 10);
}

static void at_version_1_a_script_gets_whole_milliseconds(void **state)
{
    struct fake_cluster *cluster = *state;
    cluster->applier.status.cluster_version = 1;
    assert_int_equal(count_admitted(cluster, "PING\n", "PING\n"), 200);
}

static void time_stands_still_within_a_run(void **state)
{
    static const char source[] = "return {redis.call('time')[2], redis.call('time')[2]}";
    struct fake_client *client = connect_now(*state);
    assert_eval(*state, client, source, "*2 $1 0 $1 0");
    assert_eval(*state, client, source, "*2 $1 1 $1 1");
    fake_send_script(client, "EVAL_RO", source, "0");
    fake_settle(*state);
    assert_received(client, "*2 $1 2 $1 2");
}

static void runs_that_outnumber_a_milliseconds_microseconds_go_on_rising(void **state)
{
    struct fake_client *client = connect_now(*state);
    for (int i = 0; i < 1500; i++)
        fake_eval(*state, client, MICROSECONDS);
    client->received.size = 0;
    fake_advance(*state, NOW_MS + 1);
    assert_eval(*state, client, MICROSECONDS, ":5001500");
    fake_advance(*state, NOW_MS + 2);
    assert_eval(*state, client, MICROSECONDS, ":5002000");
}

static void the_count_goes_through_snapshots_and_flushes(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = connect_now(cluster);
    fake_send_script(client, "EVAL", MICROSECONDS, "0");
    fake_turn(cluster);
    fake_skip_by_snapshot(cluster);
    struct buffer commands = fake_fail_proposal(cluster, OUTCOME_UNKNOWN);
    buffer_release(&commands);
    assert_exchange(cluster, client, "FLUSHALL\nSCRIPT FLUSH\n", "-TIMEOUT +OK +OK");
    assert_eval(cluster, client, MICROSECONDS, ":5000001");
}

static void asking_for_the_time_needs_no_room(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = connect_now(cluster);
    cluster->stamp.charge_ceiling = node_keyspace(cluster->node)->charged_bytes + 2;
    assert_eval(cluster, client, MICROSECONDS, ":5000000");
}

static void reads_and_the_plain_command_rise_on_their_node(void **state)
{
    struct fake_client *client = connect_now(*state);
    assert_exchange(*state, client, "TIME\nTIME\n", "*2 $1 5 $1 0 *2 $1 5 $1 1");
    fake_send_script(client, "EVAL_RO", MICROSECONDS, "0");
    fake_send_script(client, "EVAL_RO", MICROSECONDS, "0");
    assert_exchange(*state, client, "TIME\n", ":5000002 :5000003 *2 $1 5 $1 4");
}

static void time_falls_with_a_rewind(void **state)
{
    struct fake_client *client = connect_now(*state);
    fake_advance(*state, HOUR_MS);
    assert_eval(*state, client, MICROSECONDS, ":3600000000");
    rewind_to(*state, NOW_MS);
    assert_eval(*state, client, MICROSECONDS, ":5000000");
    assert_eval(*state, client, MICROSECONDS, ":5000001");
}

static void reads_ignore_a_step_of_their_nodes_clock(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = connect_now(cluster);
    assert_exchange(cluster, client, "ZADD z 1 a\nPEXPIRE z 8000\n", ":1 :1");
    cluster->wall_error_ms = HOUR_MS;
    cluster->now_ms += 1000;
    fake_send(client, "ZCARD z\n");
    fake_turn(cluster);
    assert_int_equal(cluster->applier.proposals.count, 0);
    assert_exchange(cluster, client, "CONSISTENCY LOCAL\n", ":1 +OK");
    assert_exchange(cluster, client, "PTTL z\nTIME\n", ":7000 *2 $1 6 $1 0");
}

static void a_read_sees_that_its_key_is_overdue_while_its_nodes_clock_is_behind(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = connect_now(cluster);
    assert_exchange(cluster, client, "ZADD z 1 a\nPEXPIRE z 1000\n", ":1 :1");
    cluster->wall_error_ms = -NOW_MS;
    cluster->now_ms += 1000;
    fake_send(client, "ZCARD z\n");
    fake_turn(cluster);
    assert_int_equal(cluster->applier.proposals.count, 1);
    fake_settle(cluster);
}

static void there_is_no_rewind_until_every_due_key_has_been_removed(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = connect_now(cluster);
    assert_eval(cluster, client,
                "for i = 1, 5000 do redis.call('hset', i, 1, 1) redis.call('expire', i, 9) end "
                "redis.call('hset', 'late', 1, 1) return redis.call('expireat', 'late', 4000)",
                ":1");
    fake_advance(cluster, HOUR_MS);
    assert_false(cluster->machine->may_rewind(cluster->machine));
    fake_advance(cluster, HOUR_MS);
    fake_advance(cluster, HOUR_MS);
    rewind_to(cluster, NOW_MS);
    assert_exchange(cluster, client, "DBSIZE\nTTL late\n", ":1 :3995");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(a_rate_limiter_admits_its_limit_of_a_pipeline),
        CLUSTER_TEST(a_rate_limiter_admits_its_limit_of_a_transaction),
        CLUSTER_TEST(at_version_1_a_script_gets_whole_milliseconds),
        CLUSTER_TEST(time_stands_still_within_a_run),
        CLUSTER_TEST(runs_that_outnumber_a_milliseconds_microseconds_go_on_rising),
        CLUSTER_TEST(the_count_goes_through_snapshots_and_flushes),
        CLUSTER_TEST(asking_for_the_time_needs_no_room),
        CLUSTER_TEST(reads_and_the_plain_command_rise_on_their_node),
        CLUSTER_TEST(time_falls_with_a_rewind),
        CLUSTER_TEST(reads_ignore_a_step_of_their_nodes_clock),
        CLUSTER_TEST(a_read_sees_that_its_key_is_overdue_while_its_nodes_clock_is_behind),
        CLUSTER_TEST(there_is_no_rewind_until_every_due_key_has_been_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
