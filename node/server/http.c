#include "node/server/http.h"

#include <http_parser.h>
#include <stdlib.h>

#include "proto/base/memory.h"
#include "replication/runtime/address.h"

enum {
    MAX_EXCHANGES = 32,
    MAX_REQUEST_BYTES = 16 << 10,
    MAX_EXCHANGE_MS = 5000,
};

struct http_exchange {
    struct http_server *server;
    TAILQ_ENTRY(http_exchange) siblings;
    uv_tcp_t socket;
    uv_timer_t timer;
    uv_write_t write;
    uv_shutdown_t shutdown;
    int open_handles;

    http_parser parser;
    size_t request_bytes;
    bool has_head;
    struct buffer target;
    struct buffer response;
    char input[2048];
};

static void on_closed(uv_handle_t *handle)
{
    struct http_exchange *exchange = handle->data;
    if (--exchange->open_handles > 0)
        return;
    buffer_release(&exchange->target);
    buffer_release(&exchange->response);
    free(exchange);
}

static void end_exchange(struct http_exchange *exchange)
{
    TAILQ_REMOVE(&exchange->server->exchanges, exchange, siblings);
    exchange->server->exchange_count--;
    uv_close((uv_handle_t *)&exchange->socket, on_closed);
    uv_close((uv_handle_t *)&exchange->timer, on_closed);
}

static void on_timeout(uv_timer_t *timer)
{
    end_exchange(timer->data);
}

/* Closing with input unread would reset the connection, so the client is left to close it. */
static void respond(struct http_exchange *exchange, int status, struct slice body)
{
    struct buffer *out = &exchange->response;
    buffer_printf(out,
                  "HTTP/1.1 %d %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                  "Content-Length: %zu\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
                  status, http_status_str(status), body.size);
    if (exchange->parser.method != HTTP_HEAD)
        buffer_append(out, body.data, body.size);
    uv_stream_t *stream = (uv_stream_t *)&exchange->socket;
    uv_buf_t bytes = {.base = out->data, .len = out->size};
    if (uv_write(&exchange->write, stream, &bytes, 1, NULL) != 0 ||
        uv_shutdown(&exchange->shutdown, stream, NULL) != 0)
        end_exchange(exchange);
}

static void answer(struct http_exchange *exchange)
{
    struct http_parser_url url = {0};
    if (exchange->parser.method != HTTP_GET && exchange->parser.method != HTTP_HEAD) {
        respond(exchange, HTTP_STATUS_METHOD_NOT_ALLOWED, slice_of("only GET and HEAD\n"));
    } else if (http_parser_parse_url(exchange->target.data, exchange->target.size, 0, &url) != 0) {
        respond(exchange, HTTP_STATUS_BAD_REQUEST, slice_of("not a URL\n"));
    } else {
        struct slice path = {exchange->target.data + url.field_data[UF_PATH].off,
                             url.field_data[UF_PATH].len};
        struct buffer body = {0};
        int status = exchange->server->answer(exchange->server, path, &body);
        respond(exchange, status, buffer_slice(&body));
        buffer_release(&body);
    }
}

static int on_target(http_parser *parser, const char *data, size_t size)
{
    buffer_append(&CONTAINER_OF(parser, struct http_exchange, parser)->target, data, size);
    return 0;
}

static int on_head(http_parser *parser)
{
    CONTAINER_OF(parser, struct http_exchange, parser)->has_head = true;
    http_parser_pause(parser, true);
    return 0;
}

static void lend_input(uv_handle_t *handle, size_t suggested, uv_buf_t *room)
{
    (void)suggested;
    struct http_exchange *exchange = handle->data;
    *room = uv_buf_init(exchange->input, sizeof exchange->input);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *bytes)
{
    static const http_parser_settings callbacks = {.on_url = on_target,
                                                   .on_headers_complete = on_head};
    struct http_exchange *exchange = stream->data;
    if (size == UV_EOF && stream->write_queue_size > 0)
        return; /* it may still be reading */
    if (size < 0 || (exchange->request_bytes += (size_t)size) > MAX_REQUEST_BYTES) {
        end_exchange(exchange);
    } else if (size > 0 && exchange->response.size == 0) {
        http_parser_execute(&exchange->parser, &callbacks, bytes->base, (size_t)size);
        if (exchange->has_head)
            answer(exchange);
        else if (HTTP_PARSER_ERRNO(&exchange->parser) != HPE_OK)
            respond(exchange, HTTP_STATUS_BAD_REQUEST, slice_of("not an HTTP request\n"));
    }
}

static void on_connection(uv_stream_t *listener, int status)
{
    struct http_server *server = listener->data;
    if (status != 0)
        return;
    if (server->exchange_count == MAX_EXCHANGES)
        end_exchange(TAILQ_FIRST(&server->exchanges));

    struct http_exchange *exchange = must_calloc(1, sizeof *exchange);
    exchange->server = server;
    TAILQ_INSERT_TAIL(&server->exchanges, exchange, siblings);
    server->exchange_count++;
    http_parser_init(&exchange->parser, HTTP_REQUEST);
    uv_tcp_init(listener->loop, &exchange->socket);
    uv_timer_init(listener->loop, &exchange->timer);
    exchange->socket.data = exchange->timer.data = exchange;
    exchange->open_handles = 2;

    uv_stream_t *stream = (uv_stream_t *)&exchange->socket;
    uv_timer_start(&exchange->timer, on_timeout, MAX_EXCHANGE_MS, 0);
    if (uv_accept(listener, stream) != 0 || uv_read_start(stream, lend_input, on_read) != 0)
        end_exchange(exchange);
}

bool http_listen(struct http_server *server, uv_loop_t *loop, const char *address,
                 struct error *error)
{
    TAILQ_INIT(&server->exchanges);
    uv_tcp_init(loop, &server->listener);
    server->listener.data = server;
    return address_listen(&server->listener, address, NULL, on_connection, error);
}

void http_close(struct http_server *server)
{
    while (!TAILQ_EMPTY(&server->exchanges))
        end_exchange(TAILQ_FIRST(&server->exchanges));
    uv_close((uv_handle_t *)&server->listener, NULL);
}
