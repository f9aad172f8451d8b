/* Batching, order, failures and limits, one scenario at a time. */
#include <stdlib.h>

#include "node/clients/limits.h"
#include "node/tests/fake_cluster.h"

static void fail_proposal(struct fake_cluster *cluster, enum outcome outcome)
{
    struct buffer commands = fake_fail_proposal(cluster, outcome);
    buffer_release(&commands);
    fake_wait(cluster, outcome == OUTCOME_REFUSED ? QUIET_MS : 0);
}

static void send_times(struct fake_client *client, const char *text, size_t times)
{
    for (size_t i = 0; i < times; i++)
        fake_send(client, text);
}

static size_t count_received(const struct fake_client *client, const char *text)
{
    size_t count = 0;
    const char *end = client->received.data + client->received.size;
    for (const char *at = client->received.data; (size_t)(end - at) >= strlen(text); at++)
        count += *at == text[0] && memcmp(at, text, strlen(text)) == 0;
    return count;
}

static void a_turn_makes_one_proposal_one_read_index_and_one_write_each(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *mixed = fake_connect(cluster);
    struct fake_client *writer = fake_connect(cluster);
    struct fake_client *readers[] = {fake_connect(cluster), fake_connect(cluster)};
    fake_send(mixed, "ZSCORE z a\nZADD z 1 a\nPING\nZSCORE z a\nnope\nZINCRBY z 1 a\nZSCORE z a\n");
    fake_send(writer, "ZADD y 1 a\n");
    fake_send(readers[0], "ZCARD x\nZCARD x\n");
    fake_send(readers[1], "ZCARD x\n");
    fake_turn(cluster);
    assert_int_equal(cluster->applier.proposals.count, 1);
    assert_int_equal(cluster->applier.read_indexes.count, 1);

    fake_commit(cluster);
    fake_turn(cluster);
    assert_received(mixed, "$-1 :1 +PONG $1 1 -ERR unknown command 'nope' $1 2 $1 2");
    assert_int_equal(mixed->sends, 1);
    assert_received(readers[0], "");
    fake_settle(cluster);
    assert_received(readers[0], ":0 :0");
}

static void a_read_does_not_use_a_read_index_that_is_older_than_it(void **state)
{
    struct fake_client *client = fake_connect(*state);
    fake_send(client, "ZCARD z\n");
    fake_turn(*state);
    fake_send(client, "ZSCORE z a\n");
    fake_end_read_index(*state, true);
    fake_turn(*state);
    assert_received(client, ":0");
    fake_end_read_index(*state, false);
    fake_wait(*state, QUIET_MS);
    assert_received(client, "-TRYAGAIN");
}

static void a_waiting_read_runs_before_a_later_write_that_overtakes_its_read_index(void **state)
{
    struct fake_client *client = fake_connect(*state);
    fake_send(client, "ZCARD z\n");
    fake_turn(*state);
    fake_send(client, "ZADD z 1 a\n");
    fake_turn(*state);
    fake_commit(*state);
    fake_turn(*state);
    assert_received(client, ":0 :1");
    fake_settle(*state);
    assert_received(client, "");
}

static void local_commands_need_no_cluster_but_keep_their_place(void **state)
{
    struct fake_client *client = fake_connect(*state);
    fake_send(client, "PING first\nZSCORE z a\n");
    fake_turn(*state);
    assert_received(client, "$5 first");
    fake_send(client, "HELLO 3\nZSCORE z a\n");
    fake_turn(*state);
    assert_received(client, "");
    fake_settle(*state);
    assert_memory_equal(client->received.data, "$-1\r\n%7\r\n", 9);
    assert_memory_equal(client->received.data + client->received.size - 3, "_\r\n", 3);
}

static void errors_say_whether_a_write_may_have_happened(void **state)
{
    struct fake_client *client = fake_connect(*state);
    fake_send(client, "ZADD z 1 a\nZCARD z\nPING\n");
    fake_turn(*state);
    fail_proposal(*state, OUTCOME_REFUSED);
    assert_received(client, "-TRYAGAIN -TRYAGAIN +PONG");
    fake_send(client, "ZADD z 1 a\nZCARD z\nPING\n");
    fake_turn(*state);
    fail_proposal(*state, OUTCOME_UNKNOWN);
    assert_received(client, "-TIMEOUT -TIMEOUT +PONG");
    assert_false(client->closed);
}

static void reads_after_a_timeout_ride_proposals_until_one_is_applied(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fake_send(client, "ZADD z 1 a\n");
    fake_turn(cluster);
    fail_proposal(cluster, OUTCOME_UNKNOWN);
    fake_send(client, "ZCARD z\n");
    fake_turn(cluster);
    fail_proposal(cluster, OUTCOME_REFUSED);
    fake_send(client, "ZCARD z\n");
    fake_turn(cluster);
    assert_int_equal(cluster->applier.read_indexes.count, 0);
    assert_int_equal(cluster->applier.proposals.items[0].commands.size, 0);
    fake_commit(cluster);
    fake_send(client, "ZCARD z\n");
    fake_turn(cluster);
    assert_received(client, "-TIMEOUT -TRYAGAIN :0");
    assert_int_equal(cluster->applier.read_indexes.count, 1);
}

static void a_long_pipeline_is_paused_and_fails_within_one_timeout(void **state)
{
    enum {
        COMMANDS = 100000
    };
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    send_times(client, "ZINCRBY board 1 somebody\n", COMMANDS);
    fake_turn(cluster);
    assert_false(client->reading);

    cluster->now_ms += FAKE_TIMEOUT_MS;
    for (size_t open = cluster->applier.proposals.count; open > 0; open--)
        fail_proposal(cluster, OUTCOME_UNKNOWN);
    assert_int_equal(count_received(client, "-TIMEOUT"), COMMANDS);
    assert_int_equal(count_received(client, "did not take effect"), COMMANDS - UNANSWERED_COMMANDS);
    assert_true(client->reading);

    client->received.size = 0;
    fake_send(client, "ZADD z 1 a\n");
    fake_settle(cluster);
    assert_received(client, ":1");
}

static void a_command_that_was_held_back_half_read_does_not_wait_a_second_timeout(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    send_times(client, "DEL z\n", UNANSWERED_COMMANDS);
    fake_send(client, "DEL");
    fake_turn(cluster);
    cluster->now_ms += FAKE_TIMEOUT_MS;
    while (cluster->applier.proposals.count > 0)
        fail_proposal(cluster, OUTCOME_UNKNOWN);

    client->received.size = 0;
    fake_send(client, " z\n");
    fake_turn(cluster);
    assert_int_equal(count_received(client, "did not take effect"), 1);
    assert_received(client, "-TIMEOUT");
}

static void writes_wait_for_room_but_not_past_the_timeout(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *writer = fake_connect(cluster);
    struct fake_client *reader = fake_connect(cluster);
    cluster->applier.full = true;
    fake_send(writer, "ZADD z 1 a\nPING\n");
    fake_send(reader, "ZCARD z\n");
    fake_settle(cluster);
    assert_received(reader, ":0");
    assert_received(writer, "");
    assert_int_equal(cluster->applier.wake_within_ms, FAKE_TIMEOUT_MS * ROOM_WAIT_PERCENT / 100);

    cluster->now_ms += cluster->applier.wake_within_ms;
    fake_turn(cluster);
    assert_received(writer, "-TRYAGAIN +PONG");
    fake_send(writer, "ZADD z 1 a\n");
    fake_turn(cluster);
    cluster->applier.full = false;
    fake_settle(cluster);
    assert_received(writer, ":1");
}

static void the_wait_for_room_counts_against_the_timeout_of_those_who_waited(void **state)
{
    struct fake_cluster *cluster = *state;
    cluster->applier.full = true;
    for (int i = 0; i < 2; i++) {
        fake_send(fake_connect(cluster), "ZADD z 1 a\n");
        fake_send(fake_connect(cluster), "ZADD z 1 b\n");
        fake_turn(cluster);
        cluster->now_ms += 500;
    }
    cluster->applier.full = false;
    fake_send(fake_connect(cluster), "ZADD z 1 c\n");
    fake_turn(cluster);
    cluster->now_ms += cluster->applier.wake_within_ms; /* the newcomer's is still gathering */
    fake_turn(cluster);
    assert_int_equal(cluster->applier.proposals.count, 3);
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(cluster->applier.proposals.items[i].waited_ms, 1000 - 500 * i);
    fake_settle(cluster);
}

static void send_in_a_turn(struct fake_cluster *cluster, struct fake_client *client,
                           const char *text)
{
    fake_send(client, text);
    fake_turn(cluster);
}

static void writes_that_arrive_during_a_proposal_share_the_next(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *clients[3];
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = fake_connect(cluster);
        send_in_a_turn(cluster, clients[i], "ZINCRBY z 1 a\n");
        assert_int_equal(cluster->applier.proposals.count, 1);
    }
    for (size_t left = 2; left-- > 0;) {
        fake_commit(cluster);
        fake_turn(cluster);
        assert_int_equal(cluster->applier.proposals.count, left);
    }
    assert_received(clients[0], "$1 1");
    assert_received(clients[1], "$1 2");
    assert_received(clients[2], "$1 3");
}

static void gathering_ends_on_time_when_a_client_sends_more_and_on_stopping(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    send_in_a_turn(cluster, client, "ZINCRBY z 1 a\n");
    send_in_a_turn(cluster, client, "ZINCRBY z 1 a\n");
    assert_int_equal(cluster->applier.proposals.count, 1);
    assert_int_equal(cluster->applier.wake_within_ms, 2);
    cluster->now_ms += 2;
    fake_turn(cluster);
    assert_int_equal(cluster->applier.proposals.count, 2);

    send_in_a_turn(cluster, client, "ZINCRBY z 1 a\n");
    send_in_a_turn(cluster, client, "ZSCORE z a\nZINCRBY z 1 a\n");
    assert_int_equal(cluster->applier.proposals.count, 3);
    node_stop(cluster->node);
    assert_int_equal(cluster->applier.proposals.count, 4);
    fake_settle(cluster);
    assert_received(client, "$1 1 $1 2 $1 3 $1 3 $1 4");
}

static void add_large_member(struct fake_cluster *cluster, struct fake_client *client, size_t size)
{
    struct buffer command = {0};
    buffer_printf(&command, "*4\r\n$4\r\nZADD\r\n$1\r\nz\r\n$1\r\n1\r\n$%zu\r\n%*s\r\n", size,
                  (int)size, "");
    client_receive(client->client, buffer_slice(&command));
    buffer_release(&command);
    fake_settle(cluster);
    assert_received(client, ":1");
}

static void reads_wait_for_a_client_that_does_not_read_its_replies(void **state)
{
    enum {
        MEMBER_SIZE = 1 << 20,
        READS = UNREAD_PAUSE_BYTES / MEMBER_SIZE + 30
    };
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    add_large_member(cluster, client, MEMBER_SIZE);

    client->stalled = true;
    send_times(client, "ZRANGE z 0 -1\n", READS);
    fake_settle(cluster);
    assert_in_range(client->borrowed.size, UNREAD_PAUSE_BYTES, UNREAD_PAUSE_BYTES + MEMBER_SIZE);

    /* It may be one that sends its whole pipeline before it reads. */
    send_times(client, "\n\n\n\n\n\n\n\n", READ_AHEAD_BYTES / 4);
    fake_send(client, "DEL z\n");
    fake_settle(cluster);
    assert_true(client->reading);
    assert_int_equal(node_keyspace(cluster->node)->databases[0].keys.size, 1);

    fake_client_read(client);
    fake_settle(cluster);
    assert_int_equal(client->received.size,
                     READS * (MEMBER_SIZE + strlen("*1\r\n$1048576\r\n\r\n")) + strlen(":1\r\n"));
}

static void writes_under_way_survive_their_connection(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *leaver = fake_connect(cluster);
    fake_send(leaver, "ZADD z 1 a\nZRANGE z 0 -1\nINFO\nHELLO 3\n");
    fake_turn(cluster);
    fake_hang_up(leaver);
    fake_settle(cluster);

    struct fake_client *client = fake_connect(cluster);
    fake_send(client, "ZCARD z\nRAFT SNAPSHOT\n");
    fake_turn(cluster);
    fake_end_read_index(cluster, true);
    fake_turn(cluster);
    assert_received(client, ":1");
    fake_hang_up(client);
    fake_settle(cluster);
}

static void a_half_closed_client_gets_its_replies(void **state)
{
    struct fake_client *client = fake_connect(*state);
    client->stalled = true;
    fake_send(client, "ZADD z 1 a\nZCARD z\nunfinished");
    client_end_input(client->client);
    fake_settle(*state);
    assert_false(client->closed);
    fake_client_read(client);
    fake_turn(*state);
    assert_received(client, ":1 :1");
    assert_true(client->closed);
}

static void malformed_input_ends_only_its_connection_after_earlier_replies(void **state)
{
    struct fake_client *bad = fake_connect(*state);
    struct fake_client *huge = fake_connect(*state);
    struct fake_client *browser = fake_connect(*state);
    struct fake_client *good = fake_connect(*state);
    fake_send(bad, "ZADD z 1 a\n*x\r\nDEL z\n");
    fake_send(huge, "*1\r\n$67108865\r\n");
    fake_send(browser, "POST / HTTP/1.1\r\n\r\nDEL z\r\n");
    fake_settle(*state);
    assert_received(bad, ":1 -ERR Protocol error: invalid multibulk length");
    assert_received(huge, "-ERR Protocol error: invalid bulk length (the limit is 67108864 bytes)");
    assert_true(bad->output_ended && huge->output_ended && browser->output_ended);
    fake_send(good, "ZCARD z\n");
    fake_settle(*state);
    assert_received(good, ":1");
}

static void input_after_a_protocol_error_is_discarded_until_it_ends(void **state)
{
    struct fake_client *client = fake_connect(*state);
    fake_send(client, "*x\r\n");
    fake_turn(*state);
    assert_received(client, "-ERR Protocol error: invalid multibulk length");
    fake_send(client, "PING\n");
    fake_turn(*state);
    assert_true(client->reading && !client->closed);
    client_end_input(client->client);
    fake_turn(*state);
    assert_received(client, "");
    assert_true(client->closed);
}

static void one_client_too_many_is_turned_away_without_waiting_for_a_turn(void **state)
{
    struct fake_client *last = NULL;
    for (size_t i = 0; i < FAKE_MAX_CLIENTS; i++)
        last = fake_connect(*state);
    struct fake_client *extra = fake_connect(*state);
    assert_received(extra, "-ERR max number of clients reached");
    assert_true(extra->closed && !last->closed);
}

static void a_snapshot_follows_earlier_writes_and_holds_up_later_commands(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fake_send(client, "ZADD z 1 a\nRAFT SNAPSHOT\nPING\nRAFT SNAPSHOT\n");
    fake_turn(cluster);
    assert_int_equal(cluster->applier.snapshots.count, 0);
    fake_commit(cluster);
    fake_turn(cluster);
    assert_received(client, ":1");
    fake_end_snapshot(cluster, NULL);
    fake_turn(cluster);
    fake_end_snapshot(cluster, &(struct error){.text = "disk full"});
    fake_turn(cluster);
    assert_received(client, "+OK +PONG -ERR cannot take a snapshot: disk full");
}

static void stopping_finishes_what_is_open_and_refuses_the_rest(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = fake_connect(cluster);
    fake_send(client, "ZADD z 1 a\n");
    fake_turn(cluster);
    node_stop(cluster->node);
    fake_send(client, "ZADD z 1 b\n");
    fake_turn(cluster);
    fake_commit(cluster);
    fake_send(client, "PING\nZCARD z\n");
    cluster->machine->stopped(cluster->machine, NULL);
    assert_received(client, ":1 -TIMEOUT +PONG -TIMEOUT");
    assert_true(client->closed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(a_turn_makes_one_proposal_one_read_index_and_one_write_each),
        CLUSTER_TEST(a_read_does_not_use_a_read_index_that_is_older_than_it),
        CLUSTER_TEST(a_waiting_read_runs_before_a_later_write_that_overtakes_its_read_index),
        CLUSTER_TEST(local_commands_need_no_cluster_but_keep_their_place),
        CLUSTER_TEST(errors_say_whether_a_write_may_have_happened),
        CLUSTER_TEST(reads_after_a_timeout_ride_proposals_until_one_is_applied),
        CLUSTER_TEST(a_long_pipeline_is_paused_and_fails_within_one_timeout),
        CLUSTER_TEST(a_command_that_was_held_back_half_read_does_not_wait_a_second_timeout),
        CLUSTER_TEST(writes_wait_for_room_but_not_past_the_timeout),
        CLUSTER_TEST(the_wait_for_room_counts_against_the_timeout_of_those_who_waited),
        CLUSTER_TEST(writes_that_arrive_during_a_proposal_share_the_next),
        CLUSTER_TEST(gathering_ends_on_time_when_a_client_sends_more_and_on_stopping),
        CLUSTER_TEST(reads_wait_for_a_client_that_does_not_read_its_replies),
        CLUSTER_TEST(writes_under_way_survive_their_connection),
        CLUSTER_TEST(a_half_closed_client_gets_its_replies),
        CLUSTER_TEST(malformed_input_ends_only_its_connection_after_earlier_replies),
        CLUSTER_TEST(input_after_a_protocol_error_is_discarded_until_it_ends),
        CLUSTER_TEST(one_client_too_many_is_turned_away_without_waiting_for_a_turn),
        CLUSTER_TEST(a_snapshot_follows_earlier_writes_and_holds_up_later_commands),
        CLUSTER_TEST(stopping_finishes_what_is_open_and_refuses_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
