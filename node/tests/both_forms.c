#include "node/tests/both_forms.h"

static int set_up(void **state, size_t on_node, size_t on_replica)
{
    fake_cluster_setup(state);
    struct fake_cluster *cluster = *state;
    node_keyspace(cluster->node)->zsets.packed_max_members = on_node;
    node_keyspace(cluster->replica)->zsets.packed_max_members = on_replica;
    fake_connect(cluster);
    return 0;
}

int with_packed_sets(void **state)
{
    return set_up(state, 1000, 0);
}

int with_large_sets(void **state)
{
    return set_up(state, 0, 1000);
}

struct fake_client *client_of(void **state)
{
    return &((struct fake_cluster *)*state)->clients[0];
}

char *ask(void **state, const char *format, ...)
{
    struct buffer line = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&line, format, arguments);
    va_end(arguments);
    buffer_append(&line, "\n", 1);
    struct fake_client *client = client_of(state);
    client->received.size = 0;
    client_receive(client->client, buffer_slice(&line));
    buffer_release(&line);
    fake_settle(*state);
    *buffer_reserve(&client->received, 1) = '\0';
    return client->received.data;
}
