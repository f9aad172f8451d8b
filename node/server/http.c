/* The library's own thread would drop a connection only when it is idle, and would let idle ones
 * keep new ones waiting. So a thread of ours drives it, and ends a connection by shutting its
 * socket down, which the library takes for a client that has left. */
#include "node/server/http.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include "proto/base/memory.h"
#include "replication/runtime/address.h"
#include "replication/runtime/clock.h"

enum {
    MAX_EXCHANGES = 32,
    MAX_REQUEST_BYTES = 16 << 10,
    MAX_EXCHANGE_MS = 5000,
    MAX_OWNER_MS = 4000, /* of those, which leaves time to say that it is busy */
    SWEEP_MS = 100,
};

struct exchange {
    TAILQ_ENTRY(exchange) siblings;
    struct MHD_Connection *connection;
    int socket;
    uint64_t accepted_ms;
    bool is_dropped;
    const char *awaited_path; /* while the connection is suspended for the owner */
    enum http_status status;
    struct buffer body;
};

struct http_server {
    struct http_handler *handler;
    uv_async_t owner_doorbell;
    int doorbell;
    uv_thread_t thread;

    /* The server's thread holds the lock except while it waits, which is all that can take long. */
    uv_mutex_t lock;
    struct MHD_Daemon *daemon;
    TAILQ_HEAD(, exchange) exchanges; /* oldest first */
    bool is_stopping;
};

static void drop(struct exchange *exchange)
{
    exchange->is_dropped = true;
    shutdown(exchange->socket, SHUT_RDWR);
}

/* ---- The library's callbacks ---- */

/* Turns away what is plainly no request for us. A Redis client at the wrong port is told so, where
 * the library would hang up without a word. */
static void screen(struct exchange *exchange)
{
    static const char refusal[] =
        "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\nnot an HTTP request\n";
    unsigned char first[MAX_REQUEST_BYTES + 1];
    ssize_t size = recv(exchange->socket, first, sizeof first, MSG_PEEK | MSG_DONTWAIT);
    if (size > MAX_REQUEST_BYTES) {
        drop(exchange);
    } else if (size > 0 && ispunct(first[0])) {
        send(exchange->socket, refusal, sizeof refusal - 1, MSG_NOSIGNAL | MSG_DONTWAIT);
        drop(exchange);
    }
}

static void on_connection(void *argument, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode event)
{
    struct http_server *server = argument;
    struct exchange *exchange = *context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        TAILQ_REMOVE(&server->exchanges, exchange, siblings);
        buffer_release(&exchange->body);
        free(exchange);
        return;
    }
    *context = exchange = must_calloc(1, sizeof *exchange);
    exchange->connection = connection;
    exchange->socket =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    exchange->accepted_ms = clock_monotonic_ms();
    TAILQ_INSERT_TAIL(&server->exchanges, exchange, siblings);
    screen(exchange);
}

static ssize_t read_nothing(void *argument, uint64_t position, char *data, size_t size)
{
    (void)argument, (void)position, (void)data, (void)size;
    return MHD_CONTENT_READER_END_OF_STREAM;
}

/* HEAD gets the status alone. As in HTTP/1.0, nothing is chunked and the connection ends. */
static enum MHD_Result respond(struct exchange *exchange, bool is_head)
{
    struct MHD_Response *response =
        is_head ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 1, read_nothing, NULL, NULL)
                : MHD_create_response_from_buffer(exchange->body.size, exchange->body.data,
                                                  MHD_RESPMEM_PERSISTENT);
    if (response == NULL)
        return MHD_NO;
    MHD_set_response_options(response, MHD_RF_HTTP_1_0_COMPATIBLE_STRICT, MHD_RO_END);
    if (!is_head) {
        MHD_add_response_header(response, "Content-Type",
                                "text/plain; version=0.0.4; charset=utf-8");
        MHD_add_response_header(response, "Allow", "GET, HEAD");
    }
    enum MHD_Result result = MHD_queue_response(exchange->connection, exchange->status, response);
    MHD_destroy_response(response);
    return result;
}

/* Called when the headers are in, and again when the connection is resumed. */
static enum MHD_Result on_request(void *argument, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **context)
{
    (void)version, (void)upload, (void)upload_size, (void)context;
    struct http_server *server = argument;
    struct exchange *exchange =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    bool is_head = strcmp(method, "HEAD") == 0;
    if (exchange->is_dropped)
        return MHD_NO;
    if (!is_head && strcmp(method, "GET") != 0) {
        buffer_printf(&exchange->body, "only GET and HEAD\n");
        exchange->status = HTTP_BAD_METHOD;
    } else if (exchange->status == HTTP_ASK_OWNER) {
        exchange->status = server->handler->answer_at_once(path, &exchange->body);
    }
    if (exchange->status != HTTP_ASK_OWNER)
        return respond(exchange, is_head);
    exchange->awaited_path = path;
    MHD_suspend_connection(connection);
    uv_async_send(&server->owner_doorbell);
    return MHD_YES;
}

/* ---- The server's thread ---- */

/* Leaves room for one more connection, and resumes those that need wait no longer. */
static void sweep(struct http_server *server)
{
    unsigned count =
        MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections;
    for (struct exchange *each = TAILQ_FIRST(&server->exchanges); each != NULL;
         each = TAILQ_NEXT(each, siblings), count--) {
        uint64_t age_ms = clock_monotonic_ms() - each->accepted_ms;
        if (count > MAX_EXCHANGES || age_ms >= MAX_EXCHANGE_MS || server->is_stopping)
            drop(each);
        if (each->awaited_path == NULL)
            continue;
        if (each->status == HTTP_ASK_OWNER && (age_ms >= MAX_OWNER_MS || each->is_dropped)) {
            buffer_printf(&each->body, "busy with a long command\n");
            each->status = HTTP_UNAVAILABLE;
        }
        if (each->status != HTTP_ASK_OWNER) {
            each->awaited_path = NULL;
            MHD_resume_connection(each->connection);
            eventfd_write(server->doorbell, 1); /* it takes another run to get on with that */
        }
    }
}

static void wait_for_events(struct http_server *server)
{
    int sockets = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    struct pollfd watched[] = {{sockets, POLLIN, 0}, {server->doorbell, POLLIN, 0}};
    MHD_UNSIGNED_LONG_LONG timeout_ms = SWEEP_MS;
    bool has_work = MHD_get_timeout(server->daemon, &timeout_ms) == MHD_YES;
    bool is_idle = !has_work && TAILQ_EMPTY(&server->exchanges);
    uv_mutex_unlock(&server->lock);
    poll(watched, 2, is_idle ? -1 : (int)timeout_ms);
    eventfd_read(server->doorbell, &(eventfd_t){0});
    uv_mutex_lock(&server->lock);
}

/* The last sweep resumes every connection, without which the library cannot be stopped. */
static void serve(void *argument)
{
    struct http_server *server = argument;
    pthread_setname_np(pthread_self(), "rankd-http");
    uv_mutex_lock(&server->lock);
    while (!server->is_stopping) {
        wait_for_events(server);
        MHD_run(server->daemon);
        sweep(server);
    }
    uv_mutex_unlock(&server->lock);
}

/* ---- The owner's thread ---- */

static void answer_awaited(uv_async_t *doorbell)
{
    struct http_server *server = doorbell->data;
    uv_mutex_lock(&server->lock);
    for (struct exchange *each = TAILQ_FIRST(&server->exchanges); each != NULL;
         each = TAILQ_NEXT(each, siblings)) {
        if (each->awaited_path != NULL && each->status == HTTP_ASK_OWNER)
            each->status =
                server->handler->answer(server->handler, each->awaited_path, &each->body);
    }
    uv_mutex_unlock(&server->lock);
    eventfd_write(server->doorbell, 1);
}

static void free_data(uv_handle_t *handle)
{
    free(handle->data);
}

/* Returns a descriptor that the loop does not watch, or -1. */
static int open_listener(uv_loop_t *loop, const char *address, struct error *error)
{
    uv_tcp_t *handle = must_malloc(sizeof *handle);
    uv_tcp_init(loop, handle);
    handle->data = handle;
    int listener = -1;
    if (address_listen(handle, address, NULL, NULL, error)) {
        uv_fileno((uv_handle_t *)handle, &listener);
        /* A connection is accepted with its first bytes, for screen(), or after a second. */
        setsockopt(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){1}, sizeof(int));
        if ((listener = fcntl(listener, F_DUPFD_CLOEXEC, 0)) < 0)
            error_set(error, errno, "cannot listen on %s: %s", address, strerror(errno));
    }
    uv_close((uv_handle_t *)handle, free_data);
    return listener;
}

struct http_server *http_listen(uv_loop_t *owner, const char *address, struct http_handler *handler,
                                struct error *error)
{
    int listener = open_listener(owner, address, error);
    if (listener < 0)
        return NULL;
    struct http_server *server = must_calloc(1, sizeof *server);
    server->handler = handler;
    TAILQ_INIT(&server->exchanges);
    /* Unless told to be lenient, libmicrohttpd 1.0 refuses a probe that sends no Host header. */
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, MAX_EXCHANGES + 1U,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)MAX_REQUEST_BYTES, MHD_OPTION_NOTIFY_CONNECTION,
        on_connection, server, MHD_OPTION_STRICT_FOR_CLIENT, -1, MHD_OPTION_END);
    if (server->daemon == NULL) {
        error_set(error, errno, "cannot serve HTTP on %s: %s", address, strerror(errno));
        free(server);
        return NULL;
    }
    server->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    uv_mutex_init(&server->lock);
    uv_async_init(owner, &server->owner_doorbell, answer_awaited);
    server->owner_doorbell.data = server;
    if (server->doorbell < 0 || uv_thread_create(&server->thread, serve, server) != 0)
        abort();
    return server;
}

void http_close(struct http_server *server)
{
    uv_mutex_lock(&server->lock);
    server->is_stopping = true;
    uv_mutex_unlock(&server->lock);
    eventfd_write(server->doorbell, 1);
    uv_thread_join(&server->thread);
    MHD_stop_daemon(server->daemon);
    close(server->doorbell);
    uv_mutex_destroy(&server->lock);
    uv_close((uv_handle_t *)&server->owner_doorbell, free_data);
}
