/* A TCP connection on a libuv loop, with or without TLS. It carries the bytes of clients and of
 * peers alike. A stream that breaks closes itself, and takes any call until closed() is reported.
 * Only stream_start() and stream_read_now() lead straight to an event. */
#pragma once

#include <uv.h>

#include "replication/runtime/throttle.h"
#include "replication/runtime/tls.h"

enum {
    STREAM_MAX_READ_SIZE = 256 << 10
};

struct stream;

struct stream_events {
    /* How much to read at once. NULL is the most. */
    size_t (*read_size)(struct stream *stream);

    /* The handshake is over, or there is none. May be NULL. */
    void (*established)(struct stream *stream);

    void (*received)(struct stream *stream, struct slice bytes);

    /* The other end will send no more. It may still be reading. */
    void (*input_ended)(struct stream *stream);

    /* The stream closes after this. `answer` is the alert that it sends first, and may be changed.
     */
    void (*tls_failed)(struct stream *stream, enum tls_status why, struct buffer *answer);

    /* It is done with the bytes that stream_lend() kept. */
    void (*returned)(struct stream *stream);

    /* The last event. The stream's memory may be freed. */
    void (*closed)(struct stream *stream);
};

/* Shared by streams of one loop, since what is put in them is handed on at once. Starts as zeros.
 */
struct stream_buffers {
    char input[STREAM_MAX_READ_SIZE];
    struct buffer opened;
    struct buffer sealed;
};

struct stream {
    uv_tcp_t tcp; /* for its owner to accept or connect */

    /* Private. */
    const struct stream_events *events;
    struct stream_buffers *buffers;
    struct throttle *throttle;
    struct throttled_work handshake;
    struct tls_session *tls; /* or NULL */
    bool is_started;
    bool wants_input;
    bool is_borrowing;
    struct slice unsealed; /* what is left of the borrowed bytes */
    uv_shutdown_t shutdown;
};

/* It is on the throttle's loop, and shakes hands at the throttle's pace. */
void stream_init(struct stream *stream, struct throttle *throttle,
                 const struct stream_events *events, struct stream_buffers *buffers);

/* Starts to read, once `tcp` is connected. `tls` may be NULL. */
void stream_start(struct stream *stream, struct tls_context *tls, bool dialled);

void stream_set_reading(struct stream *stream, bool reading);

/* Reads what has arrived, without waiting for the loop or the throttle. */
void stream_read_now(struct stream *stream);

/* Whether bytes have arrived that have not been reported. */
bool stream_has_input(const struct stream *stream);

/* Whether it is open and past any handshake. Until then, what is sent is lost. */
bool stream_is_established(const struct stream *stream);

/* Whether it is open and tls_is_authenticated(). */
bool stream_is_authenticated(const struct stream *stream);

/* There are two ways to send, and a stream's owner keeps to one. Neither copies or allocates if the
 * kernel takes all the bytes at once, as it nearly always does. */

/* Returns true if it is done with the bytes. Otherwise it borrows them until returned() or
 * closed(), and takes no others meanwhile. */
bool stream_lend(struct stream *stream, struct slice bytes);

/* Empties the buffer, and may take its memory too. */
void stream_give(struct stream *stream, struct buffer *bytes);

/* Bytes that were given or lent, and are still in this process. */
size_t stream_backlog(const struct stream *stream);

/* Tells the other end that no more will be sent, and goes on reading. */
void stream_end_output(struct stream *stream);

/* Drops what has not been sent. The only event that follows is closed(). */
void stream_close(struct stream *stream);

/* Likewise, after TLS's notice that the end is meant. */
void stream_close_politely(struct stream *stream);

/* Once no stream will send or receive. */
void stream_buffers_release(struct stream_buffers *buffers);
