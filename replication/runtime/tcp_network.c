#include "replication/runtime/tcp_network.h"

#include <assert.h>
#include <stdlib.h>

#include "proto/base/memory.h"
#include "replication/runtime/address.h"
#include "replication/runtime/lookup.h"

enum {
    MAX_UNAUTHENTICATED = 64,
    HANDSHAKE_TIMEOUT_MS = 2000,
    COMPLAINT_INTERVAL_MS = 10000,
};

struct channel {
    struct stream stream;
    struct tcp_network *network;
    struct channel_events *events; /* NULL while it is unauthenticated, and once it is closed */
    struct sockaddr_in6 remote;    /* or an IPv4 address */
    bool dialled;
    bool heard;

    bool is_unauthenticated;
    uint64_t accepted_ms;
    TAILQ_ENTRY(channel) in_unauthenticated;

    const char *failure; /* NULL unless more is known than that it has closed */
    uv_connect_t connect;
};

static struct channel *channel_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct channel, stream);
}

static uv_loop_t *loop_of(const struct channel *channel)
{
    return channel->stream.tcp.loop;
}

static void remove_unauthenticated(struct channel *channel)
{
    if (!channel->is_unauthenticated)
        return;
    channel->is_unauthenticated = false;
    channel->network->unauthenticated_count--;
    TAILQ_REMOVE(&channel->network->unauthenticated, channel, in_unauthenticated);
}

static void close_channel(struct channel *channel)
{
    channel->events = NULL;
    remove_unauthenticated(channel);
    stream_close(&channel->stream);
}

static void send_bytes(struct channel *channel, struct buffer *bytes)
{
    stream_give(&channel->stream, bytes);
}

static size_t backlog(const struct channel *channel)
{
    return stream_backlog(&channel->stream);
}

/* ---- The stream's events ---- */

static void complain(struct channel *channel, const char *reason)
{
    struct tcp_network *network = channel->network;
    uint64_t now_ms = uv_now(loop_of(channel));
    if (now_ms < network->next_complaint_ms[channel->dialled])
        return;
    network->next_complaint_ms[channel->dialled] = now_ms + COMPLAINT_INTERVAL_MS;
    char remote[ADDRESS_NUMBERS_ROOM];
    address_format((struct sockaddr *)&channel->remote, remote, sizeof remote);
    host_log(network->host, LOG_WARNING, "%s %s: %s",
             channel->dialled ? "cannot link to the peer at" : "refused a peer from", remote,
             reason);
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

static void on_tls_failed(struct stream *stream, enum tls_status why, struct buffer *answer)
{
    (void)answer;
    struct channel *channel = channel_of(stream);
    channel->failure = describe_failure(why);
    complain(channel, channel->failure);
}

static void on_established(struct stream *stream)
{
    struct channel *channel = channel_of(stream);
    struct acceptor *acceptor = channel->network->network.acceptor;
    remove_unauthenticated(channel);
    if (channel->dialled)
        channel->events->connected(channel->events);
    else if ((channel->events = acceptor->accept(acceptor, channel)) == NULL)
        stream_close(stream);
}

static void refuse_tls(struct channel *channel)
{
    struct buffer alert = {0};
    tls_append_no_secret(&alert);
    stream_give(&channel->stream, &alert);
    buffer_release(&alert);
    complain(channel, "it has a cluster secret and this node has none; give every node the same "
                      "--cluster-secret-file");
    stream_close(&channel->stream);
}

static void on_received(struct stream *stream, struct slice bytes)
{
    struct channel *channel = channel_of(stream);
    if (channel->network->tls == NULL && !channel->heard && tls_is_recognised(bytes)) {
        refuse_tls(channel);
        return;
    }
    channel->heard = true;
    channel->events->received(channel->events, bytes);
}

static void on_closed(struct stream *stream)
{
    struct channel *channel = channel_of(stream);
    remove_unauthenticated(channel);
    if (channel->events != NULL)
        channel->events->closed(channel->events, channel->failure != NULL
                                                     ? channel->failure
                                                     : "it closed the connection");
    free(channel);
}

static const struct stream_events stream_events = {
    .established = on_established,
    .received = on_received,
    .input_ended = stream_close,
    .tls_failed = on_tls_failed,
    .closed = on_closed,
};

static struct channel *create_channel(struct tcp_network *network)
{
    struct channel *channel = must_calloc(1, sizeof *channel);
    channel->network = network;
    stream_init(&channel->stream, &network->throttle, &stream_events, &network->buffers);
    return channel;
}

static void start_channel(struct channel *channel)
{
    int size = sizeof channel->remote;
    uv_tcp_getpeername(&channel->stream.tcp, (struct sockaddr *)&channel->remote, &size);
    stream_start(&channel->stream, channel->network->tls, channel->dialled);
}

/* ---- Dialling ---- */

static bool is_numeric(const char *address)
{
    return address_parse_numeric(address, &(union socket_address){.v6 = {0}});
}

static struct lookup *look_up(struct network *interface, const char *address,
                              struct lookup_events *events)
{
    return lookup_start(CONTAINER_OF(interface, struct tcp_network, network)->listener.loop,
                        address, events);
}

static void fail_to_connect(struct channel *channel, int status)
{
    channel->failure = uv_strerror(status);
    stream_close(&channel->stream);
}

static void on_connected(uv_connect_t *request, int status)
{
    struct channel *channel = CONTAINER_OF(request, struct channel, connect);
    if (status < 0)
        fail_to_connect(channel, status);
    else if (channel->events != NULL)
        start_channel(channel);
}

static struct channel *dial(struct network *interface, const char *text,
                            struct channel_events *events)
{
    struct channel *channel = create_channel(CONTAINER_OF(interface, struct tcp_network, network));
    channel->events = events;
    channel->dialled = true;
    union socket_address address;
    int status =
        address_parse_numeric(text, &address)
            ? uv_tcp_connect(&channel->connect, &channel->stream.tcp, &address.any, on_connected)
            : UV_EINVAL;
    if (status < 0)
        fail_to_connect(channel, status);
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

/* A real peer's first bytes already prove the secret, so a flood pushes out only its own kind.
 * In a burst of connections, the loop has had no chance to read those bytes yet. */
static void evict_unauthenticated(struct tcp_network *network)
{
    struct channel *oldest = TAILQ_FIRST(&network->unauthenticated);
    assert(oldest != NULL);
    for (struct channel *each = oldest; each != NULL; each = TAILQ_NEXT(each, in_unauthenticated)) {
        if (!stream_is_authenticated(&each->stream))
            stream_read_now(&each->stream);
        if (each->is_unauthenticated && !stream_is_authenticated(&each->stream))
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
    channel->is_unauthenticated = true;
    channel->accepted_ms = uv_now(loop_of(channel));
    network->unauthenticated_count++;
    TAILQ_INSERT_TAIL(&network->unauthenticated, channel, in_unauthenticated);
    expire_unauthenticated(&network->unauthenticated_timer);
}

static void accept_channel(struct throttled_work *work)
{
    struct tcp_network *network = CONTAINER_OF(work, struct tcp_network, accept);
    struct channel *channel = create_channel(network);
    if (uv_accept((uv_stream_t *)&network->listener, (uv_stream_t *)&channel->stream.tcp) != 0) {
        close_channel(channel);
        return;
    }
    if (network->tls != NULL)
        add_unauthenticated(channel);
    start_channel(channel);
}

/* libuv takes no further connection until this one has been accepted. */
static void on_connection(uv_stream_t *listener, int status)
{
    struct tcp_network *network = CONTAINER_OF(listener, struct tcp_network, listener);
    if (status == 0)
        throttle_run(&network->throttle, &network->accept);
}

void tcp_network_init(struct tcp_network *network, uv_loop_t *loop, struct host *host,
                      struct tls_context *tls)
{
    network->network = (struct network){
        .is_numeric = is_numeric,
        .look_up = look_up,
        .cancel_lookup = lookup_cancel,
        .dial = dial,
        .send = send_bytes,
        .backlog = backlog,
        .close = close_channel,
    };
    network->host = host;
    network->tls = tls;
    network->accept.run = accept_channel;
    throttle_init(&network->throttle, loop);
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
    throttle_close(&network->throttle);
    stream_buffers_release(&network->buffers);
}
