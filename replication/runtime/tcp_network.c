#include "replication/runtime/tcp_network.h"

#include <stdlib.h>

#include "proto/base/memory.h"
#include "replication/runtime/address.h"

struct channel {
    uv_tcp_t socket;
    struct tcp_network *network;
    struct channel_events *events; /* NULL once it is closed */
    uv_getaddrinfo_t lookup;
    bool looking_up;
    uv_connect_t connect;
};

struct queued_write {
    uv_write_t request;
    struct buffer bytes;
};

static uv_stream_t *stream_of(struct channel *channel)
{
    return (uv_stream_t *)&channel->socket;
}

static void free_channel(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct channel, socket));
}

static void close_channel(struct channel *channel)
{
    channel->events = NULL;
    if (channel->looking_up)
        uv_cancel((uv_req_t *)&channel->lookup); /* whose callback comes back here */
    else
        uv_close((uv_handle_t *)&channel->socket, free_channel);
}

static void report_closed(struct channel *channel)
{
    struct channel_events *events = channel->events;
    if (events != NULL) {
        close_channel(channel);
        events->closed(events);
    }
}

static void offer_input(uv_handle_t *handle, size_t suggested_size, uv_buf_t *room)
{
    (void)suggested_size;
    struct tcp_network *network = CONTAINER_OF(handle, struct channel, socket)->network;
    *room = uv_buf_init(network->input, sizeof network->input);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *room)
{
    struct channel *channel = CONTAINER_OF(stream, struct channel, socket);
    if (size < 0)
        report_closed(channel);
    else if (size > 0)
        channel->events->received(channel->events, (struct slice){room->base, (size_t)size});
}

static void start_reading(struct channel *channel)
{
    uv_tcp_nodelay(&channel->socket, true);
    uv_read_start(stream_of(channel), offer_input, on_read);
}

static void on_written(uv_write_t *request, int status)
{
    struct queued_write *write = CONTAINER_OF(request, struct queued_write, request);
    if (status < 0)
        report_closed(CONTAINER_OF(request->handle, struct channel, socket));
    buffer_release(&write->bytes);
    free(write);
}

static void send_bytes(struct channel *channel, struct buffer *bytes)
{
    uv_buf_t rest = {bytes->data, bytes->size};
    int written = uv_try_write(stream_of(channel), &rest, 1);
    if (written > 0)
        rest = (uv_buf_t){rest.base + written, rest.len - (size_t)written};
    bytes->size = 0;
    if (rest.len == 0)
        return;

    struct queued_write *write = must_malloc(sizeof *write);
    write->bytes = *bytes;
    *bytes = (struct buffer){0};
    /* It fails at once only on a broken socket, which reading reports. */
    if (uv_write(&write->request, stream_of(channel), &rest, 1, on_written) < 0) {
        buffer_release(&write->bytes);
        free(write);
    }
}

static size_t backlog(const struct channel *channel)
{
    return uv_stream_get_write_queue_size((const uv_stream_t *)&channel->socket);
}

static void on_connected(uv_connect_t *request, int status)
{
    struct channel *channel = CONTAINER_OF(request, struct channel, connect);
    if (status < 0) {
        report_closed(channel);
    } else if (channel->events != NULL) {
        start_reading(channel);
        channel->events->connected(channel->events);
    }
}

/* A name may have addresses at which nobody listens, so each attempt draws one anew. */
static const struct sockaddr *draw_address(const struct addrinfo *addresses)
{
    const struct addrinfo *drawn = addresses;
    uint32_t seen = 1;
    for (const struct addrinfo *each = addresses->ai_next; each != NULL; each = each->ai_next) {
        if (arc4random_uniform(++seen) == 0)
            drawn = each;
    }
    return drawn->ai_addr;
}

static void on_looked_up(uv_getaddrinfo_t *request, int status, struct addrinfo *addresses)
{
    struct channel *channel = CONTAINER_OF(request, struct channel, lookup);
    channel->looking_up = false;
    if (channel->events == NULL)
        close_channel(channel);
    else if (status < 0 || uv_tcp_connect(&channel->connect, &channel->socket,
                                          draw_address(addresses), on_connected) < 0)
        report_closed(channel);
    uv_freeaddrinfo(addresses);
}

static struct channel *create_channel(struct tcp_network *network)
{
    struct channel *channel = must_calloc(1, sizeof *channel);
    channel->network = network;
    uv_tcp_init(network->listener.loop, &channel->socket);
    return channel;
}

/* If the lookup cannot even start, the channel stays silent, and its user gives up on it. */
static struct channel *dial(struct network *interface, const char *text,
                            struct channel_events *events)
{
    struct channel *channel = create_channel(CONTAINER_OF(interface, struct tcp_network, network));
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct address address;
    struct error error;
    channel->events = events;
    channel->looking_up = address_parse(text, &address, &error) &&
                          uv_getaddrinfo(channel->socket.loop, &channel->lookup, on_looked_up,
                                         address.host, address.port, &hints) == 0;
    return channel;
}

static void on_connection(uv_stream_t *listener, int status)
{
    if (status < 0)
        return;
    struct tcp_network *network = CONTAINER_OF(listener, struct tcp_network, listener);
    struct acceptor *acceptor = network->network.acceptor;
    struct channel *channel = create_channel(network);
    if (uv_accept(listener, stream_of(channel)) == 0)
        channel->events = acceptor->accept(acceptor, channel);
    if (channel->events != NULL)
        start_reading(channel);
    else
        close_channel(channel);
}

void tcp_network_init(struct tcp_network *network, uv_loop_t *loop)
{
    network->network = (struct network){
        .dial = dial,
        .send = send_bytes,
        .backlog = backlog,
        .close = close_channel,
    };
    uv_tcp_init(loop, &network->listener);
}

bool tcp_network_listen(struct tcp_network *network, const char *address, struct error *error)
{
    return address_listen(&network->listener, address, on_connection, error);
}

void tcp_network_close(struct tcp_network *network)
{
    uv_close((uv_handle_t *)&network->listener, NULL);
}
