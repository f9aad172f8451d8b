/* An error invites a resend only if sending its whole pipeline again can do no harm. */
#include "node/tests/fake_cluster.h"

#define REFUSED "RAFT WAIT 99 0\n"

static struct fake_client *connect_and_send(struct fake_cluster *cluster, const char *text)
{
    struct fake_client *client = fake_connect(cluster);
    fake_send(client, text);
    fake_turn(cluster);
    return client;
}

static void fail_proposal(struct fake_cluster *cluster, enum outcome outcome)
{
    struct buffer commands = fake_fail_proposal(cluster, outcome);
    buffer_release(&commands);
}

/* Nothing comes until that much time has passed. */
static void assert_received_after(struct fake_cluster *cluster, struct fake_client *client,
                                  uint64_t time_ms, const char *expected)
{
    fake_wait(cluster, time_ms - 1);
    assert_received(client, "");
    fake_wait(cluster, 1);
    assert_received(client, expected);
}

static void a_read_ahead_of_a_write_in_doubt_gets_timeout(void **state)
{
    struct fake_client *client = connect_and_send(*state, "ZREVRANK b ann\nZINCRBY b 50 ann\n");
    fail_proposal(*state, OUTCOME_UNKNOWN);
    fake_turn(*state);
    assert_received(client, "-TIMEOUT -TIMEOUT");
}

static void a_refusal_waits_for_the_fate_of_a_write_behind_it(void **state)
{
    struct fake_client *client = connect_and_send(*state, REFUSED "ZINCRBY b 50 ann\n");
    fake_wait(*state, 3 * (uint64_t)QUIET_MS);
    assert_received(client, "");
    fail_proposal(*state, OUTCOME_REFUSED);
    fake_turn(*state);
    assert_received(client, "-TRYAGAIN -TRYAGAIN");
    assert_exchange(*state, client, REFUSED "PING\n" REFUSED "ZINCRBY b 50 ann\n",
                    "-TIMEOUT +PONG -TIMEOUT $2 50");
}

static void timeout_keeps_the_reason(void **state)
{
    struct fake_client *client = connect_and_send(*state, REFUSED REFUSED "DEL b\n" REFUSED);
    fake_settle(*state);
#define REWORDED(index)                                                                            \
    "-TIMEOUT this node has applied the log only up to index " index                               \
    " (its pipeline is not safe to send again)\r\n"
    assert_true(slice_equal(buffer_slice(&client->received),
                            BYTES(REWORDED("0") REWORDED("0") ":0\r\n" REWORDED("1"))));
}

static void a_refusal_does_not_wait_for_a_read_behind_it(void **state)
{
    struct fake_client *client = connect_and_send(*state, REFUSED "ZCARD b\n");
    assert_received_after(*state, client, QUIET_MS, "-TRYAGAIN");
}

static void the_quiet_time_counts_from_the_latest_input(void **state)
{
    struct fake_client *client = connect_and_send(*state, REFUSED);
    fake_wait(*state, QUIET_MS - 1);
    fake_send(client, "PING\n");
    assert_received_after(*state, client, QUIET_MS, "-TRYAGAIN +PONG");

    fake_send(client, REFUSED);
    fake_wait(*state, QUIET_MS - 1);
    assert_exchange(*state, client, "ZADD b 1 ann\n", "-TIMEOUT :1");
}

static void what_may_still_write_brings_timeout_at_the_request_timeout(void **state)
{
    const char *const cases[][2] = {
        {REFUSED "ZINCRBY b 50", "-TIMEOUT"},
        {REFUSED "ZINCRBY b 50 ann\n", "-TIMEOUT"},
        {REFUSED "BZPOPMIN q 0\n", "-TIMEOUT"},
        {REFUSED "RAFT REMOVE b\n", "-TIMEOUT"},
        {REFUSED "MULTI\nZINCRBY b 50 ann\n", "-TIMEOUT +OK +QUEUED"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_received_after(*state, connect_and_send(*state, cases[i][0]), FAKE_TIMEOUT_MS,
                              cases[i][1]);
}

static void input_that_is_still_in_the_socket_counts(void **state)
{
    struct fake_client *client = connect_and_send(*state, REFUSED);
    client->has_input = true;
    assert_received_after(*state, client, FAKE_TIMEOUT_MS, "-TIMEOUT");
}

static void a_client_that_is_never_quiet_is_answered_within_the_request_timeout(void **state)
{
    struct fake_client *client = connect_and_send(*state, REFUSED);
    for (uint64_t waited_ms = 0; waited_ms < FAKE_TIMEOUT_MS; waited_ms += QUIET_MS / 2) {
        assert_received(client, "");
        fake_send(client, "\n");
        fake_wait(*state, QUIET_MS / 2);
    }
    assert_received(client, "-TIMEOUT");
}

static void a_write_ahead_counts_only_in_its_own_pipeline(void **state)
{
    struct fake_client *client = fake_connect(*state);
    assert_exchange(*state, client, "ZADD b 1 ann\n" REFUSED, ":1 -TIMEOUT");
    fake_send(client, REFUSED);
    assert_received_after(*state, client, QUIET_MS, "-TRYAGAIN");
}

static void a_pop_that_was_served_counts_as_a_write(void **state)
{
    struct fake_client *client = fake_connect(*state);
    assert_exchange(*state, client, "ZADD q 1 a\n", ":1");
    assert_exchange(*state, client, REFUSED "BZPOPMIN q 0\n", "-TIMEOUT *3 $1 q $1 a $1 1");
}

static void a_full_disk_and_a_failed_watch_follow_the_rule(void **state)
{
    struct fake_cluster *cluster = *state;
    cluster->applier.status.out_of_space = true;
    struct fake_client *client = connect_and_send(cluster, "ZADD b 1 ann\n");
    fail_proposal(cluster, OUTCOME_REFUSED);
    fake_turn(cluster);
    assert_exchange(cluster, client, "ZADD b 1 bob\n", "-TIMEOUT :1");

    fake_send(client, "WATCH b\n");
    fake_turn(cluster);
    fake_end_read_index(cluster, false);
    assert_received_after(cluster, client, QUIET_MS, "-TRYAGAIN");
    assert_exchange(cluster, client, "MULTI\nEXEC\nZADD b 1 cy\n", "+OK -TIMEOUT :1");
}

#define FAIL_WITH(text) "\"return {err='" text "'}\" 0\n"
#define WRITE_AND_FAIL_WITH(text)                                                                  \
    "EVAL \"redis.call('zincrby','b',1,'a') return {err='" text "'}\" 0\n"

static void a_script_cannot_invite_a_resend_of_a_write(void **state)
{
    struct fake_client *client = fake_connect(*state);
    assert_exchange(*state, client, WRITE_AND_FAIL_WITH("TRYAGAIN later"), "-TIMEOUT");
    assert_exchange(*state, client, "ONCE t " WRITE_AND_FAIL_WITH("LOADING"), "-ERR LOADING");
    assert_exchange(*state, client, "MULTI\n" WRITE_AND_FAIL_WITH("READONLY x") "EXEC\n",
                    "+OK +QUEUED *1 -ERR READONLY x");
    assert_exchange(*state, client, WRITE_AND_FAIL_WITH("LOADINGS x"), "-LOADINGS x");
    assert_exchange(*state, client,
                    "EVAL_RO " FAIL_WITH("CLUSTERDOWN x") REFUSED
                    "EVAL_RO " FAIL_WITH("MASTERDOWN y") "DEL b\n",
                    "-ERR CLUSTERDOWN x -TIMEOUT -ERR MASTERDOWN y :1");
    assert_exchange(*state, client, "EVAL_RO " FAIL_WITH("NOREPLICAS x"), "");
    assert_received_after(*state, client, QUIET_MS, "-NOREPLICAS x");
}

static void errors_are_counted_as_they_were_sent(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    assert_exchange(cluster, client, REFUSED REFUSED "DEL b\n", "-TIMEOUT -TIMEOUT :0");
    fake_send(client, "RAFT WAIT 99 200\n");
    assert_received_after(cluster, client, 200, "-TRYAGAIN");
    const uint64_t *counts = node_instance(cluster->node)->activity.errors;
    assert_string_equal(activity_error_code(0), "TRYAGAIN");
    assert_true(counts[0] == 1 && counts[1] == 2);
}

static void a_client_may_leave_or_half_close_while_its_error_is_held(void **state)
{
    fake_hang_up(connect_and_send(*state, REFUSED));
    struct fake_client *client = connect_and_send(*state, REFUSED);
    client_end_input(client->client);
    fake_wait(*state, QUIET_MS);
    assert_received(client, "-TRYAGAIN");
    assert_true(client->closed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(a_read_ahead_of_a_write_in_doubt_gets_timeout),
        CLUSTER_TEST(a_refusal_waits_for_the_fate_of_a_write_behind_it),
        CLUSTER_TEST(timeout_keeps_the_reason),
        CLUSTER_TEST(a_refusal_does_not_wait_for_a_read_behind_it),
        CLUSTER_TEST(the_quiet_time_counts_from_the_latest_input),
        CLUSTER_TEST(what_may_still_write_brings_timeout_at_the_request_timeout),
        CLUSTER_TEST(input_that_is_still_in_the_socket_counts),
        CLUSTER_TEST(a_client_that_is_never_quiet_is_answered_within_the_request_timeout),
        CLUSTER_TEST(a_write_ahead_counts_only_in_its_own_pipeline),
        CLUSTER_TEST(a_pop_that_was_served_counts_as_a_write),
        CLUSTER_TEST(a_full_disk_and_a_failed_watch_follow_the_rule),
        CLUSTER_TEST(a_script_cannot_invite_a_resend_of_a_write),
        CLUSTER_TEST(errors_are_counted_as_they_were_sent),
        CLUSTER_TEST(a_client_may_leave_or_half_close_while_its_error_is_held),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
