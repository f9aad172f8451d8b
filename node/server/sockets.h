/* Clients' TCP connections: the transports that carry their bytes to and from a node's clients,
 * through TLS if the node has a certificate. */
#pragma once

#include <sys/queue.h>
#include <uv.h>

#include "node/clients/client.h"
#include "replication/runtime/stream.h"

/* Its owner sets the first three, and initialises and closes the throttle. The rest starts as
 * zeros.
 */
struct sockets {
    struct clients *clients;
    struct tls_context *tls; /* or NULL */
    const uv_stream_t *sentinel_listener;
    struct throttle throttle;
    LIST_HEAD(, client_socket) open;
    struct stream_buffers buffers; /* for their owner to release, once all are closed */
};

/* Takes the listener's pending connection, now or when the throttle allows. */
void sockets_accept(struct sockets *sockets, uv_stream_t *listener);

/* Closes those that are still open, with whatever they have not sent. */
void sockets_close_all(struct sockets *sockets);

/* Closes those that are taking too long to shake hands and authenticate. Call it every second. */
void sockets_close_unauthenticated(struct sockets *sockets);
