#include "node/tests/fake_scripts.h"

void fake_send_script(struct fake_client *client, const char *command, const char *source,
                      const char *rest)
{
    struct buffer text = {0};
    size_t mark = resp_begin_array(&text);
    size_t count = 2;
    resp_write_bulk(&text, slice_of(command));
    resp_write_bulk(&text, slice_of(source));
    for (size_t size; (size = strcspn(rest, " ")) > 0; count++) {
        resp_write_bulk(&text, (struct slice){rest, size});
        rest += size + (rest[size] == ' ');
    }
    resp_end_array(&text, mark, count);
    client_receive(client->client, buffer_slice(&text));
    buffer_release(&text);
}

void fake_eval(struct fake_cluster *cluster, struct fake_client *client, const char *source)
{
    fake_send_script(client, "EVAL", source, "0");
    fake_settle(cluster);
    assert_int_equal(node_keyspace(cluster->node)->digest, node_keyspace(cluster->replica)->digest);
}

void assert_eval(struct fake_cluster *cluster, struct fake_client *client, const char *source,
                 const char *expected)
{
    fake_eval(cluster, client, source);
    assert_received(client, expected);
}

void assert_received_part(struct fake_client *client, const char *part)
{
    *buffer_reserve(&client->received, 1) = '\0';
    if (strstr(client->received.data, part) == NULL)
        fail_msg("\"%s\" is not in \"%.300s\"", part, client->received.data);
    client->received.size = 0;
}
