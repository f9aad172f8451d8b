/* Clients' TCP connections: the links that carry their bytes to and from a node's sessions. */
#pragma once

#include <sys/queue.h>
#include <uv.h>

#include "node/session/client.h"

enum {
    SOCKET_READ_SIZE = 64 << 10
};

/* All zeros but for `sessions` is ready for use. */
struct sockets {
    struct sessions *sessions;
    LIST_HEAD(, socket_link) open;
    char received[SOCKET_READ_SIZE]; /* shared, since each read is handed on at once */
};

/* Takes the listener's pending connection. */
void sockets_accept(struct sockets *sockets, uv_stream_t *listener);

/* Closes those that are still open, with whatever they have not sent. */
void sockets_close_all(struct sockets *sockets);
