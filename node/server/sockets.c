#include "node/server/sockets.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/memory.h"
#include "replication/runtime/address.h"

enum {
    KEEPALIVE_SECONDS = 300,
    STRANGER_SECONDS = 10,
    STRANGER_READ_SIZE = 1 << 10,
    SEAL_SIZE = 64 << 10, /* at a time, which bounds the copy that a slow client leaves us with */
};

struct socket_link {
    struct link link;
    uv_tcp_t tcp;
    uv_shutdown_t shutdown;
    struct sockets *sockets;
    struct client *client;
    LIST_ENTRY(socket_link) in_open;
    unsigned stranger_seconds;

    struct tls_session *tls; /* or NULL */
    bool borrowing;          /* the client's bytes */
    struct slice unsealed;   /* what is left of them */
};

struct queued_write {
    uv_write_t request;
    char copy[];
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
    tls_session_destroy(socket->tls);
    free(socket);
}

static void close_socket(struct socket_link *socket)
{
    if (!is_closing(socket))
        uv_close((uv_handle_t *)&socket->tcp, on_closed);
}

/* ---- Sending ---- */

static void on_written(uv_write_t *request, int status);

static bool is_drained(struct socket_link *socket)
{
    return !is_closing(socket) && uv_stream_get_write_queue_size(stream_of(socket)) == 0;
}

/* Nearly always the kernel takes it all at once, and nothing is allocated or queued. Otherwise the
 * rest is borrowed, or copied. */
static void write_bytes(struct socket_link *socket, struct slice bytes, bool copies)
{
    if (is_closing(socket) || bytes.size == 0)
        return;
    uv_buf_t rest = {.base = (char *)bytes.data, .len = bytes.size};
    int written = uv_try_write(stream_of(socket), &rest, 1);
    if (written > 0) {
        rest.base += written;
        rest.len -= (size_t)written;
    }
    if (rest.len == 0)
        return;

    struct queued_write *write = must_malloc(sizeof *write + (copies ? rest.len : 0));
    if (copies)
        rest.base = memcpy(write->copy, rest.base, rest.len);
    if ((written < 0 && written != UV_EAGAIN) ||
        uv_write(&write->request, stream_of(socket), &rest, 1, on_written) != 0) {
        free(write);
        close_socket(socket);
    }
}

static void write_sealed(struct socket_link *socket)
{
    write_bytes(socket, buffer_slice(&socket->sockets->sealed), true);
    socket->sockets->sealed.size = 0;
}

/* Seals no faster than the kernel takes. */
static void seal_more(struct socket_link *socket)
{
    struct slice *rest = &socket->unsealed;
    while (rest->size > 0 && is_drained(socket)) {
        size_t size = MIN(rest->size, SEAL_SIZE);
        if (!tls_seal(socket->tls, (struct slice){rest->data, size}, &socket->sockets->sealed))
            close_socket(socket);
        write_sealed(socket);
        *rest = (struct slice){rest->data + size, rest->size - size};
    }
}

static void on_written(uv_write_t *request, int status)
{
    struct socket_link *socket = request->handle->data;
    free(CONTAINER_OF(request, struct queued_write, request));
    if (status != 0)
        close_socket(socket);
    seal_more(socket);
    if (socket->borrowing && is_drained(socket)) {
        socket->borrowing = false;
        client_sent(socket->client);
    }
}

/* Before the handshake there can only be word that there are too many clients, which is lost. */
static bool send_bytes(struct link *link, struct slice bytes)
{
    struct socket_link *socket = socket_of(link);
    if (socket->tls == NULL) {
        write_bytes(socket, bytes, false);
    } else if (tls_is_established(socket->tls)) {
        socket->unsealed = bytes;
        seal_more(socket);
    }
    socket->borrowing = !is_drained(socket);
    return !socket->borrowing;
}

static void say_farewell(struct socket_link *socket)
{
    if (socket->tls != NULL) {
        tls_end(socket->tls, &socket->sockets->sealed);
        write_sealed(socket);
    }
}

/* ---- Receiving ---- */

static bool is_stranger(const struct socket_link *socket)
{
    return client_is_stranger(socket->client) ||
           (socket->tls != NULL && !tls_is_established(socket->tls));
}

static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct socket_link *socket = handle->data;
    *buffer = uv_buf_init(socket->sockets->received,
                          is_stranger(socket) ? STRANGER_READ_SIZE : SOCKET_READ_SIZE);
}

static void receive_sealed(struct socket_link *socket, struct slice bytes)
{
    struct sockets *sockets = socket->sockets;
    sockets->opened.size = 0;
    enum tls_status status = tls_open(socket->tls, bytes, &sockets->opened, &sockets->sealed);
    if (status == TLS_NOT_TLS) {
        sockets->sealed.size = 0;
        buffer_printf(&sockets->sealed, "-ERR this port takes only TLS\r\n");
    }
    write_sealed(socket);
    if (sockets->opened.size > 0)
        client_receive(socket->client, buffer_slice(&sockets->opened));
    if (status == TLS_ENDED)
        client_end_input(socket->client);
    else if (status != TLS_OK)
        close_socket(socket);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    struct socket_link *socket = stream->data;
    if (size > 0 && socket->tls != NULL)
        receive_sealed(socket, (struct slice){buffer->base, (size_t)size});
    else if (size > 0)
        client_receive(socket->client, (struct slice){buffer->base, (size_t)size});
    else if (size == UV_EOF)
        client_end_input(socket->client);
    else if (size < 0)
        close_socket(socket);
}

static void set_reading(struct link *link, bool reading)
{
    struct socket_link *socket = socket_of(link);
    if (!reading)
        uv_read_stop(stream_of(socket));
    else if (uv_read_start(stream_of(socket), lend_buffer, on_read) != 0)
        close_socket(socket);
}

/* ---- Opening and closing ---- */

static void on_output_ended(uv_shutdown_t *request, int status)
{
    if (status != 0)
        close_socket(request->handle->data);
}

static void end_output(struct link *link)
{
    struct socket_link *socket = socket_of(link);
    say_farewell(socket);
    if (uv_shutdown(&socket->shutdown, stream_of(socket), on_output_ended) != 0)
        close_socket(socket);
}

static void close_link(struct link *link)
{
    say_farewell(socket_of(link));
    close_socket(socket_of(link));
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
    socket->tls = sockets->tls != NULL ? tls_session_accept(sockets->tls) : NULL;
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

void sockets_close_strangers(struct sockets *sockets)
{
    for (struct socket_link *socket = LIST_FIRST(&sockets->open); socket != NULL;
         socket = LIST_NEXT(socket, in_open)) {
        if (is_closing(socket) || !is_stranger(socket))
            socket->stranger_seconds = 0;
        else if (++socket->stranger_seconds > STRANGER_SECONDS)
            close_socket(socket);
    }
}

void sockets_release(struct sockets *sockets)
{
    buffer_release(&sockets->opened);
    buffer_release(&sockets->sealed);
}
