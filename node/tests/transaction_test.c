/* MULTI and WATCH. The fixture also checks that a replica ends up with the same data. */
#include "node/clients/limits.h"
#include "node/tests/fake_cluster.h"

static void a_transaction_is_one_proposal_and_sees_its_own_writes(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    assert_exchange(cluster, client, "MULTI\nZADD z 1 a\nZSCORE z a\n", "+OK +QUEUED +QUEUED");
    fake_send(client, "PING\nZINCRBY z x a\nZINCRBY z 2 a\nEXEC\nZCARD z\n");
    fake_turn(cluster);
    assert_int_equal(cluster->applier.proposals.count, 1);
    fake_settle(cluster);
    assert_received(client, "+QUEUED +QUEUED +QUEUED *5 :1 $1 1 +PONG -ERR value is not a valid "
                            "float $1 3 :1");
}

static void one_without_writes_needs_only_a_read_index(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fake_send(client, "MULTI\nZCARD z\nEXISTS z\nEXEC\nMULTI\nEXEC\n");
    fake_turn(cluster);
    assert_int_equal(cluster->applier.proposals.count, 0);
    assert_int_equal(cluster->applier.read_indexes.count, 1);
    fake_settle(cluster);
    assert_received(client, "+OK +QUEUED +QUEUED *2 :0 :0 +OK *0");
}

static void a_command_that_cannot_be_queued_aborts_it(void **state)
{
    static const char *const commands[] = {"nope\n", "ZADD z\n", "RAFT SNAPSHOT\n"};
    struct fake_client *client = fake_connect(*state);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        assert_exchange(*state, client, "MULTI\nZADD z 1 a\n", "+OK +QUEUED");
        fake_send(client, commands[i]);
        fake_settle(*state);
        assert_int_equal(client->received.data[0], '-');
        client->received.size = 0;
        assert_exchange(*state, client, "ZADD z 1 b\nEXEC\nZCARD z\n",
                        "+QUEUED -EXECABORT Transaction discarded because of previous errors. :0");
    }
}

static void misplaced_control_commands_are_errors_that_do_not_abort(void **state)
{
    assert_exchange(*state, fake_connect(*state), "EXEC\nDISCARD\nMULTI\nMULTI\nWATCH z\nEXEC\n",
                    "-ERR EXEC without MULTI -ERR DISCARD without MULTI +OK -ERR MULTI calls can "
                    "not be nested -ERR WATCH inside MULTI is not allowed *0");
}

static void a_watch_is_decided_where_the_transaction_is_applied(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *watcher = fake_connect(cluster);
    struct fake_client *rival = fake_connect(cluster);
    assert_exchange(cluster, watcher, "WATCH z\n", "+OK");
    fake_send(rival, "ZADD z 1 rival\nDEL z\n");
    fake_send(watcher, "MULTI\nZADD y 1 a\nPING\nZADD y 1 b\nEXEC\nZADD y 1 c\nZCARD y\n");
    fake_settle(cluster);
    assert_received(watcher, "+OK +QUEUED +QUEUED +QUEUED *-1 :1 :1");
    assert_exchange(cluster, watcher, "MULTI\nZCARD y\nEXEC\n", "+OK +QUEUED *1 :1");
}

static void a_watch_ignores_what_came_before_it_and_other_keys(void **state)
{
    assert_exchange(*state, fake_connect(*state),
                    "ZADD z 1 a\nWATCH z\nZADD y 1 a\nZADD z 1 a\nMULTI\nZREM z a\nEXEC\n",
                    ":1 +OK :1 :0 +OK +QUEUED *1 :1");
}

static void unwatch_discard_and_reset_forget_watches(void **state)
{
    struct fake_client *client = fake_connect(*state);
    assert_exchange(*state, client, "WATCH z\nZADD z 1 a\nUNWATCH\nMULTI\nEXEC\n",
                    "+OK :1 +OK +OK *0");
    assert_exchange(*state, client, "WATCH z\nZADD z 1 b\nMULTI\nDISCARD\nMULTI\nEXEC\n",
                    "+OK :1 +OK +OK +OK *0");
    assert_exchange(*state, client, "WATCH z\nZADD z 1 c\nRESET\nMULTI\nEXEC\n",
                    "+OK :1 +RESET +OK *0");
    assert_exchange(*state, client, "WATCH z\nZADD z 1 d\nMULTI\nUNWATCH\nEXEC\n",
                    "+OK :1 +OK +QUEUED *-1");
}

static void a_transaction_behind_a_failed_watch_does_not_run_unguarded(void **state)
{
    struct fake_client *client = fake_connect(*state);
    fake_send(client, "WATCH z\n");
    fake_turn(*state);
    fake_end_read_index(*state, false);
    fake_turn(*state);
    assert_exchange(*state, client, "MULTI\nZADD z 1 a\nEXEC\nZCARD z\n", "");
    fake_wait(*state, QUIET_MS);
    assert_received(client, "-TRYAGAIN +OK +QUEUED -TRYAGAIN :0");
}

static void a_failed_proposal_is_one_error_and_the_next_command_is_plain(void **state)
{
    struct fake_client *client = fake_connect(*state);
    fake_send(client, "MULTI\nZADD z 1 a\nPING\nZCARD z\nEXEC\nPING\n");
    fake_turn(*state);
    struct buffer lost = fake_fail_proposal(*state, OUTCOME_UNKNOWN);
    buffer_release(&lost);
    assert_exchange(*state, client, "ZADD z 1 b\n",
                    "+OK +QUEUED +QUEUED +QUEUED -TIMEOUT +PONG :1");
}

static void a_queued_select_moves_the_connection_only_if_it_runs(void **state)
{
    struct fake_client *client = fake_connect(*state);
    assert_exchange(*state, client,
                    "MULTI\nSELECT 1\nZADD z 1 a\nEXEC\nZCARD z\nSELECT 0\nZCARD z\n",
                    "+OK +QUEUED +QUEUED *2 +OK :1 :1 +OK :0");
    assert_exchange(*state, client, "WATCH y\nZADD y 1 a\nMULTI\nSELECT 1\nEXEC\nZCARD z\n",
                    "+OK :1 +OK +QUEUED *-1 :0");
    assert_exchange(*state, client, "MULTI\nSELECT 1\nDISCARD\nZCARD z\n", "+OK +QUEUED +OK :0");
}

static void its_reads_see_one_state_even_if_the_client_is_slow_to_read(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *slow = fake_connect(cluster);
    fake_store_large_member(cluster, "big", UNREAD_PAUSE_BYTES / 64);
    slow->stalled = true;
    fake_send(slow, "MULTI\n");
    for (int i = 0; i < 90; i++)
        fake_send(slow, "ZRANGE big 0 0\n");
    fake_send(slow, "EXISTS z\nEXEC\n");
    fake_settle(cluster);
    assert_exchange(cluster, fake_connect(cluster), "ZADD z 1 a\n", ":1");
    fake_client_read(slow);
    fake_settle(cluster);
    assert_memory_equal(slow->received.data + slow->received.size - 4, ":0\r\n", 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(a_transaction_is_one_proposal_and_sees_its_own_writes),
        CLUSTER_TEST(one_without_writes_needs_only_a_read_index),
        CLUSTER_TEST(a_command_that_cannot_be_queued_aborts_it),
        CLUSTER_TEST(misplaced_control_commands_are_errors_that_do_not_abort),
        CLUSTER_TEST(a_watch_is_decided_where_the_transaction_is_applied),
        CLUSTER_TEST(a_watch_ignores_what_came_before_it_and_other_keys),
        CLUSTER_TEST(unwatch_discard_and_reset_forget_watches),
        CLUSTER_TEST(a_transaction_behind_a_failed_watch_does_not_run_unguarded),
        CLUSTER_TEST(a_failed_proposal_is_one_error_and_the_next_command_is_plain),
        CLUSTER_TEST(a_queued_select_moves_the_connection_only_if_it_runs),
        CLUSTER_TEST(its_reads_see_one_state_even_if_the_client_is_slow_to_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
