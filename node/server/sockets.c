#include "node/server/sockets.h"

#include <stdlib.h>

#include "proto/base/memory.h"
#include "replication/runtime/address.h"

enum {
    KEEPALIVE_SECONDS = 300,
    READ_SIZE = 64 << 10,
    UNAUTHENTICATED_READ_SIZE = 1 << 10,
    UNAUTHENTICATED_SECONDS = 10,
};

struct client_socket {
    struct transport transport;
    struct stream stream;
    struct client *client;
    LIST_ENTRY(client_socket) in_open;
    unsigned unauthenticated_seconds;
};

/* ---- From the stream to the client ---- */

static struct client_socket *socket_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct client_socket, stream);
}

static bool is_unauthenticated(const struct client_socket *socket)
{
    return !stream_is_established(&socket->stream) || client_is_unauthenticated(socket->client);
}

static size_t read_size(struct stream *stream)
{
    return is_unauthenticated(socket_of(stream)) ? UNAUTHENTICATED_READ_SIZE : READ_SIZE;
}

static void on_received(struct stream *stream, struct slice bytes)
{
    client_receive(socket_of(stream)->client, bytes);
}

static void on_input_ended(struct stream *stream)
{
    client_end_input(socket_of(stream)->client);
}

static void on_tls_failed(struct stream *stream, enum tls_status why, struct buffer *answer)
{
    (void)stream;
    if (why == TLS_NOT_TLS) {
        answer->size = 0;
        buffer_printf(answer, "-ERR this port takes only TLS\r\n");
    }
}

static void on_returned(struct stream *stream)
{
    client_sent(socket_of(stream)->client);
}

static void on_closed(struct stream *stream)
{
    struct client_socket *socket = socket_of(stream);
    if (socket->client != NULL)
        client_close(socket->client);
    LIST_REMOVE(socket, in_open);
    free(socket);
}

static const struct stream_events stream_events = {
    .read_size = read_size,
    .received = on_received,
    .input_ended = on_input_ended,
    .tls_failed = on_tls_failed,
    .returned = on_returned,
    .closed = on_closed,
};

/* ---- From the client to the stream ---- */

static struct stream *stream_of(struct transport *transport)
{
    return &CONTAINER_OF(transport, struct client_socket, transport)->stream;
}

/* Before the handshake there can only be word that there are too many clients, which is lost. */
static bool send_bytes(struct transport *transport, struct slice bytes)
{
    return stream_lend(stream_of(transport), bytes);
}

static void set_reading(struct transport *transport, bool reading)
{
    stream_set_reading(stream_of(transport), reading);
}

static void end_output(struct transport *transport)
{
    stream_end_output(stream_of(transport));
}

static void close_transport(struct transport *transport)
{
    stream_close_politely(stream_of(transport));
}

static void format_address(const uv_tcp_t *tcp,
                           int (*get)(const uv_tcp_t *, struct sockaddr *, int *), char *text,
                           size_t size)
{
    struct sockaddr_storage address = {0};
    int length = sizeof address;
    (void)get(tcp, (struct sockaddr *)&address, &length);
    address_format((struct sockaddr *)&address, text, size);
}

static void get_addresses(struct transport *transport, char *peer, char *local, size_t size)
{
    format_address(&stream_of(transport)->tcp, uv_tcp_getpeername, peer, size);
    format_address(&stream_of(transport)->tcp, uv_tcp_getsockname, local, size);
}

static bool has_input(struct transport *transport)
{
    return stream_has_input(stream_of(transport));
}

static size_t unsent_bytes(struct transport *transport)
{
    return stream_backlog(stream_of(transport));
}

/* ---- All of them ---- */

/* It waits for the throttle, and libuv takes no further one from its listener meanwhile. */
struct pending_connection {
    struct throttled_work work;
    struct sockets *sockets;
    uv_stream_t *listener;
};

static void open_socket(struct sockets *sockets, uv_stream_t *listener)
{
    struct client_socket *socket = must_calloc(1, sizeof *socket);
    struct stream *stream = &socket->stream;
    socket->transport = (struct transport){send_bytes,    set_reading, end_output,  close_transport,
                                           get_addresses, has_input,   unsent_bytes};
    LIST_INSERT_HEAD(&sockets->open, socket, in_open);
    stream_init(stream, &sockets->throttle, &stream_events, &sockets->buffers);
    if (uv_accept(listener, (uv_stream_t *)&stream->tcp) != 0) {
        stream_close(stream);
        return;
    }
    uv_tcp_keepalive(&stream->tcp, true, KEEPALIVE_SECONDS);
    stream_start(stream, sockets->tls, false);
    socket->client = client_open(sockets->clients, &socket->transport);
    socket->client->connection.is_sentinel_only = listener == sockets->sentinel_listener;
}

static void accept_pending(struct throttled_work *work)
{
    struct pending_connection *pending = CONTAINER_OF(work, struct pending_connection, work);
    if (!uv_is_closing((uv_handle_t *)pending->listener))
        open_socket(pending->sockets, pending->listener);
    free(pending);
}

void sockets_accept(struct sockets *sockets, uv_stream_t *listener)
{
    struct pending_connection *pending = must_malloc(sizeof *pending);
    *pending = (struct pending_connection){{.run = accept_pending}, sockets, listener};
    throttle_run(&sockets->throttle, &pending->work);
}

void sockets_close_all(struct sockets *sockets)
{
    for (struct client_socket *socket = LIST_FIRST(&sockets->open); socket != NULL;
         socket = LIST_NEXT(socket, in_open))
        stream_close(&socket->stream);
}

void sockets_close_unauthenticated(struct sockets *sockets)
{
    for (struct client_socket *socket = LIST_FIRST(&sockets->open); socket != NULL;
         socket = LIST_NEXT(socket, in_open)) {
        if (!is_unauthenticated(socket))
            socket->unauthenticated_seconds = 0;
        else if (++socket->unauthenticated_seconds > UNAUTHENTICATED_SECONDS)
            stream_close(&socket->stream);
    }
}
