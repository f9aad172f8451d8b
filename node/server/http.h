/* Answers GET and HEAD with libmicrohttpd, on a thread of its own. Each connection gets one answer.
 * Their number, their memory and their time are bounded, and a new one pushes out the oldest, so
 * idle ones lock nobody out. */
#pragma once

#include <uv.h>

#include "proto/base/buffer.h"
#include "proto/base/error.h"

enum http_status {
    HTTP_ASK_OWNER,
    HTTP_OK = 200,
    HTTP_NOT_FOUND = 404,
    HTTP_BAD_METHOD = 405,
    HTTP_UNAVAILABLE = 503,
};

/* Both append plain text to `body`. */
struct http_handler {
    /* Runs on the server's thread, and is given no state for that reason. */
    enum http_status (*answer_at_once)(const char *path, struct buffer *body);

    /* Runs on the owner's loop, after HTTP_ASK_OWNER. If that is too busy, the client gets 503. */
    enum http_status (*answer)(struct http_handler *handler, const char *path, struct buffer *body);
};

struct http_server;

/* Returns NULL after a failure. */
struct http_server *http_listen(uv_loop_t *owner, const char *address, struct http_handler *handler,
                                struct error *error);

/* Drops every connection, and waits for none. The owner's loop then frees the server. */
void http_close(struct http_server *server);
