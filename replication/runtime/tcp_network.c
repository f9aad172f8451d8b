#include "replication/runtime/tcp_network.h"

#include <assert.h>
#include <stdlib.h>

#include "proto/base/memory.h"
#include "replication/runtime/address.h"

enum {
    MAX_UNAUTHENTICATED = 64,
    HANDSHAKE_TIMEOUT_MS = 2000,
    COMPLAINT_INTERVAL_MS = 10000,
    KEPT_BUFFER_SIZE = 2 << 20,
};

struct channel {
    uv_tcp_t socket;
    struct tcp_network *network;
    struct channel_events *events; /* NULL while it is unauthenticated, and once it is closed */
    struct tls_session *tls;
    struct sockaddr_in6 remote; /* or an IPv4 address */
    bool dialled;
    bool heard;

    bool is_unauthenticated;
    uint64_t accepted_ms;
    TAILQ_ENTRY(channel) in_unauthenticated;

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

static void remove_unauthenticated(struct channel *channel)
{
    channel->is_unauthenticated = false;
    channel->network->unauthenticated_count--;
    TAILQ_REMOVE(&channel->network->unauthenticated, channel, in_unauthenticated);
}

/* The session goes at once, since a flood can close thousands before the loop frees any. */
static void close_channel(struct channel *channel)
{
    channel->events = NULL;
    tls_session_destroy(channel->tls);
    channel->tls = NULL;
    if (channel->is_unauthenticated)
        remove_unauthenticated(channel);
    if (channel->looking_up)
        uv_cancel((uv_req_t *)&channel->lookup); /* whose callback comes back here */
    else
        uv_close((uv_handle_t *)&channel->socket, free_channel);
}

static void report_closed(struct channel *channel)
{
    struct channel_events *events = channel->events;
    if (events != NULL || channel->is_unauthenticated)
        close_channel(channel);
    if (events != NULL)
        events->closed(events);
}

/* ---- Sending ---- */

static void on_written(uv_write_t *request, int status)
{
    struct queued_write *write = CONTAINER_OF(request, struct queued_write, request);
    if (status < 0)
        report_closed(CONTAINER_OF(request->handle, struct channel, socket));
    buffer_release(&write->bytes);
    free(write);
}

static void write_bytes(struct channel *channel, struct buffer *bytes)
{
    if (bytes->size == 0)
        return;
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

/* A session that cannot seal is broken, which reading reports. */
static void send_bytes(struct channel *channel, struct buffer *bytes)
{
    if (channel->tls == NULL) {
        write_bytes(channel, bytes);
        return;
    }
    struct buffer *sealed = &channel->network->sealed;
    (void)tls_seal(channel->tls, buffer_slice(bytes), sealed);
    bytes->size = 0;
    write_bytes(channel, sealed);
    if (sealed->capacity > KEPT_BUFFER_SIZE)
        buffer_release(sealed);
}

static size_t backlog(const struct channel *channel)
{
    return uv_stream_get_write_queue_size((const uv_stream_t *)&channel->socket);
}

/* ---- Receiving ---- */

static void refuse(struct channel *channel, const char *reason)
{
    struct tcp_network *network = channel->network;
    uint64_t now_ms = uv_now(channel->socket.loop);
    if (now_ms >= network->next_complaint_ms[channel->dialled]) {
        network->next_complaint_ms[channel->dialled] = now_ms + COMPLAINT_INTERVAL_MS;
        char remote[ADDRESS_NUMBERS_ROOM];
        address_format((struct sockaddr *)&channel->remote, remote, sizeof remote);
        host_log(network->host, LOG_WARNING, "%s %s: %s",
                 channel->dialled ? "cannot link to the peer at" : "refused a peer from", remote,
                 reason);
    }
    report_closed(channel);
}

static const char *describe_failure(enum tls_status status)
{
    switch (status) {
    case TLS_NOT_TLS:
    case TLS_NO_SECRET:
        return "it has no cluster secret; give every node the same --cluster-secret-file";
    case TLS_WRONG_SECRET:
        return "it has another cluster secret; give every node the same --cluster-secret-file";
    default:
        return "its TLS is damaged, or is not that of a rankd peer";
    }
}

static void pass_to_acceptor(struct channel *channel)
{
    struct acceptor *acceptor = channel->network->network.acceptor;
    channel->events = acceptor->accept(acceptor, channel);
    if (channel->events == NULL)
        close_channel(channel);
}

static void receive_sealed(struct channel *channel, struct slice bytes)
{
    struct tcp_network *network = channel->network;
    bool was_established = tls_is_established(channel->tls);
    network->opened.size = 0;
    enum tls_status status = tls_open(channel->tls, bytes, &network->opened, &network->sealed);
    write_bytes(channel, &network->sealed);
    if (status != TLS_OK) {
        refuse(channel, describe_failure(status));
        return;
    }
    if (!was_established && tls_is_established(channel->tls)) {
        if (channel->dialled) {
            channel->events->connected(channel->events);
        } else {
            remove_unauthenticated(channel);
            pass_to_acceptor(channel);
        }
    }
    if (channel->events != NULL && network->opened.size > 0)
        channel->events->received(channel->events, buffer_slice(&network->opened));
}

static void receive_plain(struct channel *channel, struct slice bytes)
{
    if (!channel->heard && tls_is_recognised(bytes)) {
        tls_append_no_secret(&channel->network->sealed);
        write_bytes(channel, &channel->network->sealed);
        refuse(channel, "it has a cluster secret and this node has none; give every node the same "
                        "--cluster-secret-file");
        return;
    }
    channel->heard = true;
    channel->events->received(channel->events, bytes);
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
    else if (size > 0 && channel->tls != NULL)
        receive_sealed(channel, (struct slice){room->base, (size_t)size});
    else if (size > 0)
        receive_plain(channel, (struct slice){room->base, (size_t)size});
}

static void start_reading(struct channel *channel)
{
    int size = sizeof channel->remote;
    uv_tcp_getpeername(&channel->socket, (struct sockaddr *)&channel->remote, &size);
    uv_tcp_nodelay(&channel->socket, true);
    uv_read_start(stream_of(channel), offer_input, on_read);
}

/* ---- Dialling ---- */

static void on_connected(uv_connect_t *request, int status)
{
    struct channel *channel = CONTAINER_OF(request, struct channel, connect);
    struct tcp_network *network = channel->network;
    if (status < 0 || channel->events == NULL) {
        report_closed(channel);
        return;
    }
    start_reading(channel);
    if (network->tls == NULL) {
        channel->events->connected(channel->events);
    } else {
        channel->tls = tls_session_dial(network->tls, &network->sealed);
        write_bytes(channel, &network->sealed);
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
    channel->dialled = true;
    channel->looking_up = address_parse(text, &address, &error) &&
                          uv_getaddrinfo(channel->socket.loop, &channel->lookup, on_looked_up,
                                         address.host, address.port, &hints) == 0;
    return channel;
}

/* ---- Accepting ---- */

static void expire_unauthenticated(uv_timer_t *timer)
{
    struct tcp_network *network = CONTAINER_OF(timer, struct tcp_network, unauthenticated_timer);
    struct channel *oldest;
    while ((oldest = TAILQ_FIRST(&network->unauthenticated)) != NULL) {
        uint64_t age_ms = uv_now(timer->loop) - oldest->accepted_ms;
        if (age_ms < HANDSHAKE_TIMEOUT_MS) {
            uv_timer_start(timer, expire_unauthenticated, HANDSHAKE_TIMEOUT_MS - age_ms, 0);
            return;
        }
        close_channel(oldest);
    }
}

/* In a burst of connections, the loop has had no chance to read from the earlier ones. */
static void read_now(struct channel *channel)
{
    uv_os_fd_t descriptor = -1;
    uv_fileno((uv_handle_t *)&channel->socket, &descriptor);
    char *input = channel->network->input;
    ssize_t size = recv(descriptor, input, sizeof channel->network->input, MSG_DONTWAIT);
    if (size > 0)
        receive_sealed(channel, (struct slice){input, (size_t)size});
}

/* A real peer's first bytes already prove the secret, so a flood pushes out only its own kind. */
static void evict_unauthenticated(struct tcp_network *network)
{
    struct channel *oldest = TAILQ_FIRST(&network->unauthenticated);
    assert(oldest != NULL);
    for (struct channel *each = oldest; each != NULL; each = TAILQ_NEXT(each, in_unauthenticated)) {
        if (!tls_is_authenticated(each->tls))
            read_now(each);
        if (each->is_unauthenticated && !tls_is_authenticated(each->tls))
            close_channel(each);
        if (!each->is_unauthenticated)
            return;
    }
    close_channel(oldest);
}

static void add_unauthenticated(struct channel *channel)
{
    struct tcp_network *network = channel->network;
    if (network->unauthenticated_count == MAX_UNAUTHENTICATED)
        evict_unauthenticated(network);
    channel->tls = tls_session_accept(network->tls);
    channel->is_unauthenticated = true;
    channel->accepted_ms = uv_now(channel->socket.loop);
    network->unauthenticated_count++;
    TAILQ_INSERT_TAIL(&network->unauthenticated, channel, in_unauthenticated);
    expire_unauthenticated(&network->unauthenticated_timer);
}

static void on_connection(uv_stream_t *listener, int status)
{
    if (status < 0)
        return;
    struct tcp_network *network = CONTAINER_OF(listener, struct tcp_network, listener);
    struct channel *channel = create_channel(network);
    if (uv_accept(listener, stream_of(channel)) != 0) {
        close_channel(channel);
        return;
    }
    start_reading(channel);
    if (network->tls != NULL)
        add_unauthenticated(channel);
    else
        pass_to_acceptor(channel);
}

void tcp_network_init(struct tcp_network *network, uv_loop_t *loop, struct host *host,
                      struct tls_context *tls)
{
    network->network = (struct network){
        .dial = dial,
        .send = send_bytes,
        .backlog = backlog,
        .close = close_channel,
    };
    network->host = host;
    network->tls = tls;
    TAILQ_INIT(&network->unauthenticated);
    uv_timer_init(loop, &network->unauthenticated_timer);
    uv_tcp_init(loop, &network->listener);
}

bool tcp_network_listen(struct tcp_network *network, const char *address, const char *lacking,
                        struct error *error)
{
    return address_listen(&network->listener, address, lacking, on_connection, error);
}

void tcp_network_close(struct tcp_network *network)
{
    while (!TAILQ_EMPTY(&network->unauthenticated))
        close_channel(TAILQ_FIRST(&network->unauthenticated));
    uv_close((uv_handle_t *)&network->unauthenticated_timer, NULL);
    uv_close((uv_handle_t *)&network->listener, NULL);
    buffer_release(&network->opened);
    buffer_release(&network->sealed);
}
