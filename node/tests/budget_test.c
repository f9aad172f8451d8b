/* maxmemory-clients: who waits, who is refused and who is closed. */
#include "node/tests/fake_cluster.h"

enum {
    MB = 1 << 20,
    LIMIT = 8 * MB, /* of which reads that can wait get 6 */
    VALUE_SIZE = 5 * MB / 2,
    REPLY_BYTES = VALUE_SIZE + sizeof "*1\r\n$2621440\r\n\r\n" - 1,
};

#define READ "ZRANGE z 0 -1\n"
#define NO_ROOM "-ERR maxmemory-clients has no room for the reply; ask for less at a time"

static const struct statistics *figures(const struct fake_cluster *cluster)
{
    return &node_instance(cluster->node)->statistics;
}

/* Returns a client that is free for other use. */
static struct fake_client *prepare(struct fake_cluster *cluster)
{
    fake_store_large_member(cluster, "z", VALUE_SIZE);
    assert_exchange(cluster, &cluster->clients[0], "CONFIG SET maxmemory-clients 8mb\n", "+OK");
    return &cluster->clients[0];
}

static struct fake_client *slow_client(struct fake_cluster *cluster, const char *text)
{
    struct fake_client *client = fake_connect(cluster);
    client->stalled = true;
    fake_send(client, text);
    return client;
}

/* Leaves no room for a third such reply. Returns the first of the two clients. */
static struct fake_client *fill_budget(struct fake_cluster *cluster)
{
    struct fake_client *first = slow_client(cluster, READ);
    slow_client(cluster, READ);
    fake_settle(cluster);
    return first;
}

static void send_repeated(struct fake_client *client, const char *text, size_t times)
{
    for (size_t i = 0; i < times; i++)
        fake_send(client, text);
}

static void send_keys(struct fake_client *client, const char *name, size_t count, const char *last)
{
    struct buffer text = {0};
    buffer_printf(&text, "*%zu\r\n$%zu\r\n%s\r\n", count + 2, strlen(name), name);
    for (size_t i = 0; i < count; i++)
        buffer_printf(&text, "$6\r\n%06zu\r\n", i);
    buffer_printf(&text, "%s", last);
    fake_send(client, text.data);
    buffer_release(&text);
}

static void large_reads_take_turns_in_order_and_small_ones_pass(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *other = prepare(cluster), *readers[6];
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        readers[i] = slow_client(cluster, READ "PING\n");
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        assert_exchange(cluster, other, "ZCARD z\nDEL y\n", ":1 :0");
        assert_true(figures(cluster)->client_buffer_bytes <= LIMIT);
        assert_int_equal(readers[i]->borrowed.size, REPLY_BYTES + strlen("+PONG\r\n"));
        assert_true(i + 2 >= COUNT_OF(readers) || readers[i + 2]->borrowed.size == 0);
        fake_client_read(readers[i]);
    }
    fake_turn(cluster);
    assert_int_equal(figures(cluster)->connections_evicted, 0);
    assert_int_equal(figures(cluster)->client_buffer_bytes, 0);
}

static void a_transaction_that_reads_waits_as_a_whole_and_sees_one_state(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *other = prepare(cluster), *first = fill_budget(cluster);
    struct fake_client *client = fake_connect(cluster);
    fake_send(client, "MULTI\nZCARD y\n" READ);
    send_repeated(client, "ZCARD y\n", 40);
    fake_settle(cluster);
    client->received.size = 0;
    fake_send(client, "EXEC\nECHO end\n");
    assert_exchange(cluster, other, "ZCARD z\n", ":1");
    assert_exchange(cluster, other, "ZADD y 1 a\nZADD z 1 a\nZPOPMIN y\nZADD y 1 a\nDEL z\n",
                    ":1 :1 *2 $1 a $1 1 :1 :1");
    assert_received(client, "");

    fake_client_read(first);
    fake_client_read(first + 1);
    struct buffer expected = {0};
    buffer_printf(&expected, "*42 :1 *0");
    for (int i = 0; i < 40; i++)
        buffer_printf(&expected, " :1");
    buffer_printf(&expected, " $3 end");
    assert_exchange(cluster, client, "", expected.data);
    buffer_release(&expected);
}

static void a_reply_that_can_never_fit_is_an_error(void **state)
{
    assert_exchange(*state, prepare(*state), "ZRANDMEMBER z -4\nPING\n", NO_ROOM " +PONG");
    assert_int_equal(figures(*state)->client_buffer_bytes, 0);
}

static void a_read_among_writes_cannot_wait_and_a_writes_reply_may_be_dropped(void **state)
{
    struct fake_client *client = prepare(*state);
    fill_budget(*state);
    assert_exchange(*state, client, "ZRANDMEMBER z -2\nDEL y\n", NO_ROOM " :0");
    assert_exchange(*state, client, "CONFIG SET maxmemory-clients 7mb\n", "+OK");
    assert_exchange(*state, client, "ZPOPMIN z\nZCARD z\n",
                    "-ERR the command took effect, but its reply was dropped: maxmemory-clients "
                    "has no room for it :0");
}

static void a_read_after_the_last_write_waits_unless_another_is_on_its_way(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = prepare(cluster), *first = fill_budget(cluster);
    assert_exchange(cluster, client, "MULTI\nDEL y\nEXEC\n" READ "PING\n", "+OK +QUEUED *1 :0");
    fake_client_read(first);
    fake_settle(cluster);
    assert_int_equal(client->received.size, REPLY_BYTES + strlen("+PONG\r\n"));

    client->received.size = 0;
    fake_send(client, "DEL y\nZRANDMEMBER z -3\n");
    fake_turn(cluster);
    assert_exchange(cluster, client, "DEL z\n", ":0 " NO_ROOM " :1");
}

static void only_a_client_that_reads_nothing_while_others_wait_is_closed(void **state)
{
    struct fake_cluster *cluster = *state;
    prepare(cluster);
    struct fake_client *slow = fill_budget(cluster), *dead = slow + 1;
    fake_wait(cluster, 10 * (uint64_t)STALL_MS);
    struct fake_client *waiting = slow_client(cluster, READ);
    fake_settle(cluster);
    for (int i = 0; i < 4; i++) {
        assert_false(dead->closed);
        slow->taken_bytes++;
        fake_wait(cluster, STALL_MS / 4);
    }
    assert_true(dead->closed && !slow->closed);
    assert_int_equal(waiting->borrowed.size, REPLY_BYTES);
}

static void a_client_may_leave_the_queue(void **state)
{
    struct fake_cluster *cluster = *state;
    prepare(cluster);
    struct fake_client *first = fill_budget(cluster);
    struct fake_client *leaver = slow_client(cluster, READ), *last = slow_client(cluster, READ);
    fake_settle(cluster);
    fake_hang_up(leaver);
    fake_hang_up(first);
    fake_settle(cluster);
    assert_int_equal(last->borrowed.size, REPLY_BYTES);
    assert_in_range(figures(cluster)->client_buffer_bytes, 2 * REPLY_BYTES, 2 * REPLY_BYTES + 99);
}

static void input_is_bounded_between_turns_too(void **state)
{
    struct fake_cluster *cluster = *state;
    prepare(cluster);
    for (int i = 0; i < 6; i++) {
        struct fake_client *client = slow_client(cluster, "*2\r\n$4\r\nECHO\r\n$9000000\r\n");
        send_repeated(client, "0123456789abcdef", 3 * MB / 16);
        assert_true(figures(cluster)->client_buffer_bytes <= LIMIT);
    }
    assert_int_equal(figures(cluster)->connections_evicted, 4);
    assert_exchange(cluster, &cluster->clients[0], "PING\n", "+PONG");
}

static void pipelines_are_slowed_rather_than_closed(void **state)
{
    enum {
        READS = 20000
    };
    struct fake_cluster *cluster = *state;
    assert_exchange(cluster, prepare(cluster), "CONFIG SET maxmemory-clients 3mb\n", "+OK");
    for (int i = 0; i < 6; i++)
        send_repeated(fake_connect(cluster), "ZCARD z\n", READS);
    fake_turn(cluster);
    assert_in_range(figures(cluster)->client_buffer_bytes, 2 * MB, 3 * MB);
    fake_settle(cluster);
    for (int i = 1; i <= 6; i++)
        assert_int_equal(cluster->clients[i].received.size, READS * strlen(":1\r\n"));
}

static void what_a_command_keeps_counts_beyond_its_bytes(void **state)
{
    struct fake_cluster *cluster = *state;
    struct fake_client *client = prepare(cluster);
    send_keys(client, "BZPOPMIN", 100000, "$1\r\n0\r\n");
    assert_exchange(cluster, client, "",
                    "-ERR maxmemory-clients has no room to wait for so many keys");
    send_keys(client, "BZPOPMIN", 10000, "$1\r\n0\r\n");
    assert_exchange(cluster, client, "", "");
    assert_true(figures(cluster)->client_buffer_bytes > MB);
    fake_hang_up(client);
    fake_turn(cluster);
    assert_int_equal(figures(cluster)->client_buffer_bytes, 0);

    client = fake_connect(cluster);
    send_keys(client, "EXISTS", 400000, ""); /* 4.8 MB, and 6.4 for the list */
    fake_turn(cluster);
    assert_true(client->closed);

    client = fake_connect(cluster);
    fake_send(client, "MULTI\n");
    send_repeated(client, READ, 100000);
    fake_turn(cluster);
    assert_true(client->closed);

    client = fake_connect(cluster);
    for (int i = 0; i < 15 && !client->closed; i++) {
        send_keys(client, "WATCH", 100000, "$1\r\nz\r\n");
        fake_settle(cluster);
    }
    assert_true(client->closed);
    assert_int_equal(figures(cluster)->client_buffer_bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(large_reads_take_turns_in_order_and_small_ones_pass),
        CLUSTER_TEST(a_transaction_that_reads_waits_as_a_whole_and_sees_one_state),
        CLUSTER_TEST(a_reply_that_can_never_fit_is_an_error),
        CLUSTER_TEST(a_read_among_writes_cannot_wait_and_a_writes_reply_may_be_dropped),
        CLUSTER_TEST(a_read_after_the_last_write_waits_unless_another_is_on_its_way),
        CLUSTER_TEST(only_a_client_that_reads_nothing_while_others_wait_is_closed),
        CLUSTER_TEST(a_client_may_leave_the_queue),
        CLUSTER_TEST(input_is_bounded_between_turns_too),
        CLUSTER_TEST(pipelines_are_slowed_rather_than_closed),
        CLUSTER_TEST(what_a_command_keeps_counts_beyond_its_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
