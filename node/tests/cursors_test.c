/* A scan finds everything that stays, or else is told to start again. */
#include <stdlib.h>

#include "node/commands/reply_reader.h"
#include "node/tests/fake_cluster.h"

enum {
    ELEMENTS = 1000
};

#define FOREIGN                                                                                    \
    "-ERR invalid cursor: it is from another node, or from before a restart; start again from 0"

static const char *const scans[] = {"SCAN", "ZSCAN z", "HSCAN h"};

static void send_all(struct fake_cluster *cluster, struct fake_client *client, struct buffer *text)
{
    client->received.size = 0;
    fake_send(client, text->data);
    fake_settle(cluster);
    buffer_release(text);
}

/* Each of the three scans has the names e0 and on. */
static struct fake_client *fill(struct fake_cluster *cluster)
{
    struct fake_client *client = fake_connect(cluster);
    struct buffer text = {0};
    for (int n = 0; n < ELEMENTS; n++)
        buffer_printf(&text, "ZADD z 1 e%d\nHSET h e%d v\nHSET e%d f v\n", n, n, n);
    send_all(cluster, client, &text);
    return client;
}

static uint64_t take_page(struct fake_cluster *cluster, struct fake_client *client,
                          const char *scan, uint64_t cursor, bool *seen)
{
    struct buffer text = {0};
    buffer_printf(&text, "%s %lu MATCH e* COUNT 100\n", scan, cursor);
    send_all(cluster, client, &text);
    struct slice in = buffer_slice(&client->received);
    assert_int_equal(reply_read(&in).number, 2);
    cursor = strtoull(reply_read(&in).text.data, NULL, 10);
    assert_true(cursor < UINT64_C(1) << 53);
    for (int64_t left = reply_read(&in).number; left > 0; left--) {
        const char *name = reply_read(&in).text.data;
        if (name[0] == 'e')
            seen[strtol(name + 1, NULL, 10)] = true;
    }
    assert_int_equal(in.size, 0);
    return cursor;
}

static void a_cursor_from_another_process_is_refused(void **state)
{
    struct fake_cluster *other = fake_cluster_create(2);
    struct fake_client *here = fill(*state), *there = fill(other);
    for (size_t i = 0; i < COUNT_OF(scans); i++) {
        bool seen[ELEMENTS];
        struct buffer text = {0};
        buffer_printf(&text, "%s %lu\n%s 7\n", scans[i], take_page(other, there, scans[i], 0, seen),
                      scans[i]);
        send_all(*state, here, &text);
        assert_received(here, FOREIGN " " FOREIGN);
    }
    fake_cluster_destroy(other);
}

static void load_a_snapshot(struct fake_cluster *cluster, struct fake_client *client)
{
    fake_send(client, "DEL absent\n");
    fake_turn(cluster);
    fake_skip_by_snapshot(cluster);
    struct buffer commands = fake_fail_proposal(cluster, OUTCOME_UNKNOWN);
    buffer_release(&commands);
    fake_turn(cluster);
}

static void replace_values(struct fake_cluster *cluster, struct fake_client *client)
{
    client->received.size = 0;
    assert_exchange(cluster, client, "ZUNIONSTORE z 1 z\nCOPY h copy\nRENAME copy h\n",
                    ":1000 :1 +OK");
}

static void assert_scans_survive(struct fake_cluster *cluster,
                                 void (*upset)(struct fake_cluster *, struct fake_client *))
{
    struct fake_client *client = fill(cluster);
    for (size_t i = 0; i < COUNT_OF(scans); i++) {
        bool seen[ELEMENTS] = {0};
        size_t pages = 1;
        for (uint64_t cursor = 0; (cursor = take_page(cluster, client, scans[i], cursor, seen));
             pages++)
            upset(cluster, client);
        assert_true(pages > 5);
        assert_null(memchr(seen, false, sizeof seen));
    }
}

static void a_cursor_survives_the_loading_of_a_snapshot(void **state)
{
    assert_scans_survive(*state, load_a_snapshot);
}

static void a_cursor_survives_the_replacement_of_its_value(void **state)
{
    assert_scans_survive(*state, replace_values);
}

static void a_value_that_has_become_packed_comes_whole(void **state)
{
    struct fake_client *client = fill(*state);
    for (size_t i = 1; i < COUNT_OF(scans); i++) {
        bool seen[ELEMENTS];
        uint64_t cursor = take_page(*state, client, scans[i], 0, seen);
        struct buffer text = {0};
        buffer_printf(&text,
                      i == 1 ? "DEL z\nZADD z 1 e0\n%s %lu\n" : "DEL h\nHSET h e0 1\n%s %lu\n",
                      scans[i], cursor);
        send_all(*state, client, &text);
        assert_received(client, ":1 :1 *2 $1 0 *2 $2 e0 $1 1");
    }
}

#define PAGE "\"local page = redis.call('zscan', 'z', "

static void a_logged_script_ignores_the_cursor_and_a_reading_one_follows_it(void **state)
{
    struct fake_client *client = fill(*state);
    client->received.size = 0;
    assert_exchange(*state, client, "EVAL " PAGE "7) return {page[1], #page[2]}\" 0\n",
                    "*2 $1 0 :2000");
    assert_exchange(*state, client,
                    "EVAL_RO " PAGE "0) return #redis.call('zscan', 'z', page[1]) + "
                    "(page[1] == '0' and 10 or 0)\" 0\n",
                    ":2");
    assert_exchange(*state, client, "EVAL_RO \"return redis.pcall('zscan', 'z', 7)\" 0\n", FOREIGN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(a_cursor_from_another_process_is_refused),
        CLUSTER_TEST(a_cursor_survives_the_loading_of_a_snapshot),
        CLUSTER_TEST(a_cursor_survives_the_replacement_of_its_value),
        CLUSTER_TEST(a_value_that_has_become_packed_comes_whole),
        CLUSTER_TEST(a_logged_script_ignores_the_cursor_and_a_reading_one_follows_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
