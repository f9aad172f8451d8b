/* The budget of work and the memory ceiling, as clients meet them. */
#include "node/tests/fake_scripts.h"
#include "node/tests/pretend_size.h"

#define OOM "-OOM command not allowed when used memory > 'maxmemory'."
#define SPEND_TWO_FIFTHS "for i = 1, 400 do math.cos(0) end"

static void set_least_budget(struct fake_cluster *cluster, struct fake_client *client)
{
    assert_exchange(cluster, client, "CONFIG SET work-budget 1000000\n", "+OK");
}

static void leave_room(struct fake_cluster *cluster, uint64_t bytes)
{
    cluster->stamp.charge_ceiling = node_keyspace(cluster->node)->charged_bytes + bytes + 1;
}

static void fill(struct fake_cluster *cluster, struct fake_client *client, const char *count)
{
    fake_send_script(client, "EVAL", "for i = 1, ARGV[1] do redis.call('zadd', 'z', i, i) end",
                     count);
    assert_exchange(cluster, client, "", "$-1");
}

static void the_budget_is_a_setting_of_the_cluster(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    assert_exchange(cluster, client, "CONFIG GET work-budget\n",
                    "*2 $11 work-budget $10 1000000000");
    assert_exchange(cluster, client, "CONFIG SET work-budget 2000000\nCONFIG GET work-budget\n",
                    "+OK *2 $11 work-budget $7 2000000");
    fake_eval(cluster, client, "while true do end");
    assert_received_part(client, "budget of 2000000 steps of work; it has changed nothing");
    fake_send(client, "CONFIG SET work-budget 5\n");
    fake_settle(cluster);
    assert_received_part(client, "must be between 1000000 and");
    assert_exchange(cluster, client, "CONFIG SET maxmemory 1 work-budget 2000000\n",
                    "-ERR work-budget is a setting of the whole cluster; set it by itself");
}

static void a_payout_to_250000_players_fits_the_default_budget(void **state)
{
    assert_eval(*state, fake_connect(*state),
                "for i = 1, 250000 do redis.call('hincrby', 'gold', 'player:' .. i, 50) "
                "redis.call('hset', 'mail', 'player:' .. i, cjson.encode({rank = i, gold = 50, "
                "season = 'winter'})) end return redis.call('hlen', 'mail')",
                ":250000");
}

static void a_transaction_has_one_budget_and_each_script_of_a_pipeline_its_own(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    set_least_budget(cluster, client);
    for (int i = 0; i < 3; i++)
        fake_send_script(client, "EVAL", SPEND_TWO_FIFTHS, "0");
    assert_exchange(cluster, client, "MULTI\nZADD z 1 a\n", "$-1 $-1 $-1 +OK +QUEUED");
    for (int i = 0; i < 3; i++)
        fake_send_script(client, "EVAL", SPEND_TWO_FIFTHS, "0");
    assert_exchange(
        cluster, client, "ZCARD z\nEXEC\nZCARD z\n",
        "+QUEUED +QUEUED +QUEUED +QUEUED -EXECABORT Transaction discarded because of: it "
        "was stopped at its budget of 1000000 steps of work :0");
}

static void a_transactions_reads_have_a_budget_that_fails_only_them(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    set_least_budget(cluster, client);
    fake_send(client, "MULTI\n");
    fake_send_script(client, "EVAL_RO", "while true do end", "0");
    assert_exchange(cluster, client, "ZADD z 1 a\nZCARD z\nEXEC\nZCARD z\n",
                    "+OK +QUEUED +QUEUED +QUEUED *3 "
                    "-ERR the script was stopped at its budget of 1000000 steps of work :1 "
                    "-ERR the command was stopped at its budget of 1000000 steps of work :1");
}

static void a_pattern_cannot_keep_a_plain_read_going(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    assert_eval(cluster, client, "return redis.call('hset', ('a'):rep(2^20), 1, 1)", ":1");
    set_least_budget(cluster, client);
    assert_exchange(cluster, client, "KEYS *aaaaaaaaaaaaaaaab\nKEYS b*\n",
                    "-ERR the command was stopped at its budget of 1000000 steps of work *0");
}

static void telling_due_keys_from_others_costs_steps_by_their_names(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    assert_eval(cluster, client,
                "for i = 0, 9000 do local k = i > 0 and i or ('a'):rep(2^23) "
                "redis.call('hset', k, 1, 1) redis.call('expire', k, i > 0 and 1 or 1e6) end",
                "$-1");
    set_least_budget(cluster, client);
    assert_eval(cluster, client, "return redis.call('keys', 'b*')", "*0");
    fake_advance(cluster, node_keyspace(cluster->node)->time_ms + 1000);
    fake_eval(cluster, client, "return redis.call('keys', 'b*')");
    assert_received_part(client, "stopped at its budget");
}

static void compiling_costs_steps_whether_it_fails_or_is_spared(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    set_least_budget(cluster, client);
    for (int is_valid = 0; is_valid < 2; is_valid++) {
        struct buffer source = {0};
        buffer_printf(&source, "return 1");
        for (int i = 0; i < 2000; i++)
            buffer_printf(&source, " or ARGV");
        buffer_printf(&source, is_valid ? "" : " (");
        fake_send(client, "MULTI\n");
        for (int i = 0; i < 3; i++)
            fake_send_script(client, "EVAL", source.data, "0");
        fake_send(client, "EXEC\n");
        fake_settle(cluster);
        assert_received_part(client, "EXECABORT Transaction discarded because of: it was stopped");
        buffer_release(&source);
    }
}

static void a_stopped_script_leaves_its_token_unused_but_a_failed_one_keeps_its_writes(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    const char *const pay = "ONCE t EVAL \"redis.call('zincrby', 'z', 1, 'a') "
                            "for i = 1, 1500 do math.cos(0) end\" 0\nZSCORE z a\n";
    set_least_budget(cluster, client);
    assert_exchange(cluster, client, pay,
                    "-ERR the script was stopped at its budget of 1000000 steps of work; it has "
                    "changed nothing $-1");
    assert_exchange(cluster, client, "CONFIG SET work-budget 2000000\n", "+OK");
    assert_exchange(cluster, client, pay, "$-1 $1 1");
    fake_eval(cluster, client, "redis.call('zincrby', 'z', 1, 'a') error('mine')");
    assert_received_part(client, "mine");
    assert_exchange(cluster, client, "ZSCORE z a\n", "$1 2");
}

static void a_reply_too_large_to_work_out_undoes_the_script_on_every_node(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    set_least_budget(cluster, client);
    fake_eval(cluster, client,
              "redis.call('zadd', 'z', 1, 'a') local t = {} "
              "for i = 1, 60 do t = {t, t} end return t");
    assert_received_part(client, "it has changed nothing");
    assert_exchange(cluster, client, "EXISTS z\n", ":0");
}

static void the_ceiling_stops_whatever_grows_and_leaves_nothing_of_it(void **state)
{
    static const char *const sources[] = {
        "for i = 1, 1e9 do redis.call('copy', 'z', i) end",
        "for i = 1, 1e9 do redis.call('copy', 'z', 'y', 'replace') end",
        "for i = 1, 1e9 do redis.call('zadd', i, 1, ('x'):rep(65)) end",
        "for i = 1, 1e9 do redis.pcall('zrangestore', i, 'z', 0, -1) end",
        "for i = 1, 1e9 do redis.call('zincrby', 'z', 1, 1) end",
        "for i = 1, 1e9 do redis.call('rename', 'z', 'y') redis.call('rename', 'y', 'z') end",
        "#!lua flags=allow-oom\nfor i = 1, 1e9 do redis.call('hset', 'h', i, i) end",
    };
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fill(cluster, client, "0 1000");
    uint64_t digest = node_keyspace(cluster->node)->digest;
    leave_room(cluster, 2 << 20);
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        assert_eval(cluster, client, sources[i], OOM " It has changed nothing.");
        assert_int_equal(node_keyspace(cluster->node)->digest, digest);
    }
}

static void one_command_at_the_ceiling_is_whole_or_nothing(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    assert_exchange(cluster, client, "ZADD z 1 a\n", ":1");
    leave_room(cluster, 152);
    assert_exchange(cluster, client,
                    "ZADD z 5 a 2 b 3 c 4 d\nZRANGE z 0 -1 WITHSCORES\nZADD z 2 b\n",
                    OOM " *2 $1 a $1 1 :1");
    assert_exchange(cluster, client, "MULTI\nZREM z a\nHSET h f v\nEXEC\nZCARD z\n",
                    "+OK +QUEUED +QUEUED -EXECABORT Transaction discarded because of: OOM command "
                    "not allowed when used memory > 'maxmemory'. :2");
}

static void what_frees_memory_works_at_the_ceiling(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fill(cluster, client, "0 100000");
    leave_room(cluster, 0);
    cluster->stamp.over_limit = true;
    assert_exchange(cluster, client, "EXPIRE z 100\nRENAME z y\nZUNION 1 absent\nBZPOPMIN y 1\n",
                    ":1 +OK *0 *3 $1 y $1 1 $1 1");
    assert_exchange(cluster, client, "MULTI\nZREMRANGEBYRANK y 0 49998\nEXEC\n",
                    "+OK +QUEUED *1 :49999");
    assert_eval(
        cluster, client,
        "for i = 50001, 1e5 do redis.call('zrem', 'y', i) end return redis.call('exists', 'y')",
        ":0");
}

static void replacing_a_value_is_not_charged_again_and_again(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fill(cluster, client, "0 10000");
    leave_room(cluster, 2 << 20);
    for (int i = 0; i < 50; i++)
        assert_exchange(cluster, client, "COPY z y REPLACE\nZUNIONSTORE y 1 z\n", ":1 :10000");
}

static void scratch_memory_counts_for_writes_and_for_reads(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fill(cluster, client, "0 200000");
    assert_exchange(cluster, client, "LB.CREATE top CAP 1\nCONFIG SET maxmemory 8mb\n", "+OK +OK");
    leave_room(cluster, 1 << 20);
    assert_exchange(cluster, client, "ZUNIONSTORE top 1 z\nZDIFF 1 z\nZINTERCARD 1 z\n",
                    OOM " -OOM this read needs more memory than the node has left :200000");
}

/* A real one would take 4 GB, so the set only says that it is nearly full. */
static void a_zadd_that_would_overfill_its_set_changes_nothing(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fill(cluster, client, "0 200");
    struct node *nodes[] = {cluster->node, cluster->replica};
    struct zset *sets[COUNT_OF(nodes)];
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        sets[i] = &database_find(node_keyspace(nodes[i])->databases, slice_of("z"))->zset;
        pretend_size(sets[i], ZSET_MAX_SIZE - 1);
    }
    assert_exchange(cluster, client, "ZADD z 0 1 5 a 5 b\nZMSCORE z 1 a\nZADD z 0 1 5 a\n",
                    "-ERR the sorted set has no room for these members; nothing has changed "
                    "*2 $1 1 $-1 :1");
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        pretend_size(sets[i], 201);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(the_budget_is_a_setting_of_the_cluster),
        CLUSTER_TEST(a_payout_to_250000_players_fits_the_default_budget),
        CLUSTER_TEST(a_transaction_has_one_budget_and_each_script_of_a_pipeline_its_own),
        CLUSTER_TEST(a_transactions_reads_have_a_budget_that_fails_only_them),
        CLUSTER_TEST(a_pattern_cannot_keep_a_plain_read_going),
        CLUSTER_TEST(telling_due_keys_from_others_costs_steps_by_their_names),
        CLUSTER_TEST(compiling_costs_steps_whether_it_fails_or_is_spared),
        CLUSTER_TEST(a_stopped_script_leaves_its_token_unused_but_a_failed_one_keeps_its_writes),
        CLUSTER_TEST(a_reply_too_large_to_work_out_undoes_the_script_on_every_node),
        CLUSTER_TEST(the_ceiling_stops_whatever_grows_and_leaves_nothing_of_it),
        CLUSTER_TEST(one_command_at_the_ceiling_is_whole_or_nothing),
        CLUSTER_TEST(what_frees_memory_works_at_the_ceiling),
        CLUSTER_TEST(replacing_a_value_is_not_charged_again_and_again),
        CLUSTER_TEST(scratch_memory_counts_for_writes_and_for_reads),
        CLUSTER_TEST(a_zadd_that_would_overfill_its_set_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
