/* Clients' TCP connections: the links that carry their bytes to and from a node's sessions,
 * through TLS if the node has a certificate. */
#pragma once

#include <sys/queue.h>
#include <uv.h>

#include "node/session/client.h"
#include "replication/runtime/tls.h"

enum {
    SOCKET_READ_SIZE = 64 << 10
};

/* All zeros but for the first two is ready for use. */
struct sockets {
    struct sessions *sessions;
    struct tls_context *tls; /* or NULL */
    LIST_HEAD(, socket_link) open;

    /* Shared, since what is put in them is handed on at once. */
    char received[SOCKET_READ_SIZE];
    struct buffer opened;
    struct buffer sealed;
};

/* Takes the listener's pending connection. */
void sockets_accept(struct sockets *sockets, uv_stream_t *listener);

/* Closes those that are still open, with whatever they have not sent. */
void sockets_close_all(struct sockets *sockets);

/* Closes those that are taking too long to shake hands and authenticate. Call it every second. */
void sockets_close_strangers(struct sockets *sockets);

/* Once all are closed. */
void sockets_release(struct sockets *sockets);
