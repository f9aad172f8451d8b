/* The network as TCP on a libuv loop, with TLS if the cluster has a secret. Then the network's user
 * hears of a connection only once the other end has proved that it has the secret too. */
#pragma once

#include <sys/queue.h>
#include <uv.h>

#include "replication/io/host.h"
#include "replication/io/network.h"
#include "replication/runtime/stream.h"

struct tcp_network {
    struct network network;
    struct host *host;
    struct tls_context *tls; /* or NULL */
    uv_tcp_t listener;
    struct throttle throttle;
    struct throttled_work accept;

    TAILQ_HEAD(, channel) unauthenticated; /* accepted and still in their handshake, oldest first */
    size_t unauthenticated_count;
    uv_timer_t unauthenticated_timer;
    uint64_t next_complaint_ms[2]; /* about channels that were accepted, and that were dialled */
    struct stream_buffers buffers;
};

void tcp_network_init(struct tcp_network *network, uv_loop_t *loop, struct host *host,
                      struct tls_context *tls);

/* As address_listen(). */
bool tcp_network_listen(struct tcp_network *network, const char *address, const char *lacking,
                        struct error *error);

/* Stops listening. The channels are their users' to close, and none may send after this. */
void tcp_network_close(struct tcp_network *network);
