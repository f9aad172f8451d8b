/* A small HTTP server for GET and HEAD. Each connection gets one answer. Their number, their input
 * and their time are bounded, and a new one pushes out the oldest, so idle ones lock nobody out. */
#pragma once

#include <sys/queue.h>
#include <uv.h>

#include "proto/base/buffer.h"
#include "proto/base/error.h"

struct http_server {
    /* Appends plain text to `body`, and returns the status code. */
    int (*answer)(struct http_server *server, struct slice path, struct buffer *body);

    /* Private. */
    uv_tcp_t listener;
    TAILQ_HEAD(, http_exchange) exchanges; /* oldest first */
    size_t exchange_count;
};

/* The caller has set `answer`. Whatever comes of this, the server must be closed. */
bool http_listen(struct http_server *server, uv_loop_t *loop, const char *address,
                 struct error *error);
void http_close(struct http_server *server);
