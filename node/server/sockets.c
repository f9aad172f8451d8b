#include "node/server/sockets.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/base/memory.h"

enum {
    KEEPALIVE_SECONDS = 300
};

struct socket_link {
    struct link link;
    uv_tcp_t tcp;
    uv_shutdown_t shutdown;
    struct sockets *sockets;
    struct client *client;
    LIST_ENTRY(socket_link) in_open;
};

static struct socket_link *socket_of(struct link *link)
{
    return CONTAINER_OF(link, struct socket_link, link);
}

static uv_stream_t *stream_of(struct socket_link *socket)
{
    return (uv_stream_t *)&socket->tcp;
}

static bool is_closing(struct socket_link *socket)
{
    return uv_is_closing((uv_handle_t *)&socket->tcp);
}

static void on_closed(uv_handle_t *handle)
{
    struct socket_link *socket = handle->data;
    if (socket->client != NULL)
        client_close(socket->client);
    LIST_REMOVE(socket, in_open);
    free(socket);
}

static void close_socket(struct socket_link *socket)
{
    if (!is_closing(socket))
        uv_close((uv_handle_t *)&socket->tcp, on_closed);
}

static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct socket_link *socket = handle->data;
    *buffer = uv_buf_init(socket->sockets->received, SOCKET_READ_SIZE);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    struct socket_link *socket = stream->data;
    if (size > 0)
        client_receive(socket->client, (struct slice){buffer->base, (size_t)size});
    else if (size == UV_EOF)
        client_end_input(socket->client);
    else if (size < 0)
        close_socket(socket);
}

static void on_written(uv_write_t *request, int status)
{
    struct socket_link *socket = request->handle->data;
    free(request);
    if (status == 0)
        client_sent(socket->client);
    else
        close_socket(socket);
}

/* Nearly always the kernel takes it all at once, and nothing is allocated or queued. */
static bool send_bytes(struct link *link, struct slice bytes)
{
    struct socket_link *socket = socket_of(link);
    if (is_closing(socket))
        return false;
    uv_buf_t rest = {.base = (char *)bytes.data, .len = bytes.size};
    int written = uv_try_write(stream_of(socket), &rest, 1);
    if (written > 0) {
        rest.base += written;
        rest.len -= (size_t)written;
    }
    if (rest.len == 0)
        return true;

    uv_write_t *request = must_malloc(sizeof *request);
    if ((written < 0 && written != UV_EAGAIN) ||
        uv_write(request, stream_of(socket), &rest, 1, on_written) != 0) {
        free(request);
        close_socket(socket);
    }
    return false;
}

static void set_reading(struct link *link, bool reading)
{
    struct socket_link *socket = socket_of(link);
    if (!reading)
        uv_read_stop(stream_of(socket));
    else if (uv_read_start(stream_of(socket), lend_buffer, on_read) != 0)
        close_socket(socket);
}

static void on_output_ended(uv_shutdown_t *request, int status)
{
    if (status != 0)
        close_socket(request->handle->data);
}

static void end_output(struct link *link)
{
    struct socket_link *socket = socket_of(link);
    if (uv_shutdown(&socket->shutdown, stream_of(socket), on_output_ended) != 0)
        close_socket(socket);
}

static void close_link(struct link *link)
{
    close_socket(socket_of(link));
}

static void format_address(const uv_tcp_t *tcp,
                           int (*get)(const uv_tcp_t *, struct sockaddr *, int *), char *text,
                           size_t size)
{
    struct sockaddr_in6 address = {0}; /* an IPv4 one has its port in the same place */
    int length = sizeof address;
    char host[INET6_ADDRSTRLEN] = "?";
    if (get(tcp, (struct sockaddr *)&address, &length) == 0)
        uv_ip_name((struct sockaddr *)&address, host, sizeof host);
    (void)snprintf(text, size, address.sin6_family == AF_INET6 ? "[%s]:%d" : "%s:%d", host,
                   ntohs(address.sin6_port));
}

static void get_addresses(struct link *link, char *peer, char *local, size_t size)
{
    format_address(&socket_of(link)->tcp, uv_tcp_getpeername, peer, size);
    format_address(&socket_of(link)->tcp, uv_tcp_getsockname, local, size);
}

void sockets_accept(struct sockets *sockets, uv_stream_t *listener)
{
    struct socket_link *socket = must_calloc(1, sizeof *socket);
    socket->link = (struct link){send_bytes, set_reading, end_output, close_link, get_addresses};
    socket->sockets = sockets;
    LIST_INSERT_HEAD(&sockets->open, socket, in_open);
    uv_tcp_init(listener->loop, &socket->tcp);
    socket->tcp.data = socket;
    if (uv_accept(listener, stream_of(socket)) != 0) {
        close_socket(socket);
        return;
    }
    uv_tcp_nodelay(&socket->tcp, true);
    uv_tcp_keepalive(&socket->tcp, true, KEEPALIVE_SECONDS);
    set_reading(&socket->link, true);
    socket->client = client_open(sockets->sessions, &socket->link);
}

void sockets_close_all(struct sockets *sockets)
{
    for (struct socket_link *socket = LIST_FIRST(&sockets->open); socket != NULL;
         socket = LIST_NEXT(socket, in_open))
        close_socket(socket);
}
