#include "replication/runtime/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "proto/base/memory.h"

enum {
    SEAL_SIZE = 64 << 10, /* of lent bytes at a time, which bounds the copy for a slow reader */
    KEPT_BUFFER_SIZE = 2 << 20,
};

struct queued_write {
    uv_write_t request;
    struct buffer given;
    char copy[];
};

static uv_stream_t *handle_of(struct stream *stream)
{
    return (uv_stream_t *)&stream->tcp;
}

static bool is_open(const struct stream *stream)
{
    return !uv_is_closing((const uv_handle_t *)&stream->tcp);
}

bool stream_is_established(const struct stream *stream)
{
    return stream->is_started && is_open(stream) &&
           (stream->tls == NULL || tls_is_established(stream->tls));
}

bool stream_is_authenticated(const struct stream *stream)
{
    return stream->tls != NULL && tls_is_authenticated(stream->tls);
}

/* ---- Sending ---- */

size_t stream_backlog(const struct stream *stream)
{
    return uv_stream_get_write_queue_size((const uv_stream_t *)&stream->tcp) +
           stream->unsealed.size;
}

static bool is_drained(const struct stream *stream)
{
    return is_open(stream) &&
           uv_stream_get_write_queue_size((const uv_stream_t *)&stream->tcp) == 0;
}

bool stream_has_input(const struct stream *stream)
{
    uv_os_fd_t descriptor;
    int size;
    return (stream->tls != NULL && tls_has_partial_record(stream->tls)) ||
           (uv_fileno((const uv_handle_t *)&stream->tcp, &descriptor) == 0 &&
            ioctl(descriptor, FIONREAD, &size) == 0 && size > 0);
}

static void on_written(uv_write_t *request, int status);

/* Returns the write that holds what the kernel did not take, or NULL if there is none. */
static struct queued_write *write_bytes(struct stream *stream, struct slice bytes, bool copies)
{
    if (!stream->is_started || !is_open(stream) || bytes.size == 0)
        return NULL;
    uv_buf_t rest = {.base = (char *)bytes.data, .len = bytes.size};
    int written = uv_try_write(handle_of(stream), &rest, 1);
    if (written > 0)
        rest = (uv_buf_t){rest.base + written, rest.len - (size_t)written};
    if (rest.len == 0)
        return NULL;

    struct queued_write *write = must_malloc(sizeof *write + (copies ? rest.len : 0));
    write->given = (struct buffer){0};
    if (copies)
        rest.base = memcpy(write->copy, rest.base, rest.len);
    if ((written >= 0 || written == UV_EAGAIN) &&
        uv_write(&write->request, handle_of(stream), &rest, 1, on_written) == 0)
        return write;
    free(write);
    stream_close(stream);
    return NULL;
}

static void write_sealed(struct stream *stream)
{
    write_bytes(stream, buffer_slice(&stream->buffers->sealed), true);
    stream->buffers->sealed.size = 0;
}

static void seal(struct stream *stream, struct slice bytes)
{
    if (!tls_seal(stream->tls, bytes, &stream->buffers->sealed))
        stream_close(stream);
}

/* Seals no faster than the kernel takes. */
static void seal_more(struct stream *stream)
{
    struct slice *rest = &stream->unsealed;
    while (rest->size > 0 && is_drained(stream)) {
        size_t size = MIN(rest->size, SEAL_SIZE);
        seal(stream, (struct slice){rest->data, size});
        write_sealed(stream);
        *rest = (struct slice){rest->data + size, rest->size - size};
    }
}

static void on_written(uv_write_t *request, int status)
{
    struct stream *stream = request->handle->data;
    struct queued_write *write = CONTAINER_OF(request, struct queued_write, request);
    buffer_release(&write->given);
    free(write);
    if (status != 0)
        stream_close(stream);
    seal_more(stream);
    if (stream->is_borrowing && is_drained(stream)) {
        stream->is_borrowing = false;
        stream->events->returned(stream);
    }
}

bool stream_lend(struct stream *stream, struct slice bytes)
{
    if (stream->tls == NULL) {
        write_bytes(stream, bytes, false);
    } else if (tls_is_established(stream->tls)) {
        stream->unsealed = bytes;
        seal_more(stream);
    }
    stream->is_borrowing = !is_drained(stream);
    return !stream->is_borrowing;
}

void stream_give(struct stream *stream, struct buffer *bytes)
{
    struct buffer *sealed = &stream->buffers->sealed;
    struct buffer *sent = stream->tls != NULL ? sealed : bytes;
    if (stream->tls != NULL && tls_is_established(stream->tls))
        seal(stream, buffer_slice(bytes));
    struct queued_write *write = write_bytes(stream, buffer_slice(sent), false);
    if (write != NULL) {
        write->given = *sent;
        *sent = (struct buffer){0};
    }
    bytes->size = sent->size = 0;
    if (sealed->capacity > KEPT_BUFFER_SIZE)
        buffer_release(sealed);
}

/* ---- Receiving ---- */

static void receive_sealed(struct stream *stream, struct slice bytes)
{
    const struct stream_events *events = stream->events;
    struct stream_buffers *buffers = stream->buffers;
    bool was_established = tls_is_established(stream->tls);
    buffers->opened.size = 0;
    enum tls_status status = tls_open(stream->tls, bytes, &buffers->opened, &buffers->sealed);
    bool has_failed = status != TLS_OK && status != TLS_ENDED;
    if (has_failed)
        events->tls_failed(stream, status, &buffers->sealed);
    write_sealed(stream);

    /* Each event may close the stream. */
    if (!was_established && stream_is_established(stream) && events->established != NULL)
        events->established(stream);
    if (buffers->opened.size > 0 && is_open(stream))
        events->received(stream, buffer_slice(&buffers->opened));
    if (status == TLS_ENDED && is_open(stream))
        events->input_ended(stream);
    if (has_failed)
        stream_close(stream);
}

static uv_buf_t input_room(struct stream *stream)
{
    return (uv_buf_t){.base = stream->buffers->input,
                      .len = stream->events->read_size != NULL ? stream->events->read_size(stream)
                                                               : STREAM_MAX_READ_SIZE};
}

/* With no room, libuv reads nothing and reports UV_ENOBUFS. */
static void lend_input(uv_handle_t *handle, size_t suggested, uv_buf_t *room)
{
    (void)suggested;
    struct stream *stream = handle->data;
    *room = input_room(stream);
    if (stream->tls != NULL && !tls_is_established(stream->tls) &&
        !throttle_admits(stream->throttle))
        room->len = 0;
}

static void defer_handshake(struct stream *stream)
{
    uv_read_stop(handle_of(stream));
    throttle_defer(stream->throttle, &stream->handshake);
}

static void on_read(uv_stream_t *handle, ssize_t size, const uv_buf_t *room)
{
    struct stream *stream = handle->data;
    if (size > 0 && stream->tls != NULL)
        receive_sealed(stream, (struct slice){room->base, (size_t)size});
    else if (size > 0)
        stream->events->received(stream, (struct slice){room->base, (size_t)size});
    else if (size == UV_EOF)
        stream->events->input_ended(stream);
    else if (size == UV_ENOBUFS)
        defer_handshake(stream);
    else if (size < 0)
        stream_close(stream);
}

void stream_set_reading(struct stream *stream, bool reading)
{
    stream->wants_input = reading;
    if (!reading)
        uv_read_stop(handle_of(stream));
    else if (!stream->handshake.is_waiting &&
             uv_read_start(handle_of(stream), lend_input, on_read) != 0)
        stream_close(stream);
}

void stream_read_now(struct stream *stream)
{
    uv_os_fd_t descriptor;
    if (uv_fileno((uv_handle_t *)&stream->tcp, &descriptor) != 0)
        return;
    uv_buf_t room = input_room(stream);
    ssize_t size = recv(descriptor, room.base, room.len, MSG_DONTWAIT);
    if (size > 0)
        on_read(handle_of(stream), size, &room);
    else if ((size == 0 || errno != EAGAIN) && !stream_is_established(stream))
        stream_close(stream);
}

static void resume_handshake(struct throttled_work *work)
{
    struct stream *stream = CONTAINER_OF(work, struct stream, handshake);
    if (!stream->wants_input)
        return;
    stream_set_reading(stream, true);
    stream_read_now(stream);
}

/* ---- Opening and closing ---- */

void stream_init(struct stream *stream, struct throttle *throttle,
                 const struct stream_events *events, struct stream_buffers *buffers)
{
    *stream = (struct stream){.events = events,
                              .buffers = buffers,
                              .throttle = throttle,
                              .handshake = {.run = resume_handshake}};
    uv_tcp_init(throttle->next_pass.loop, &stream->tcp);
    stream->tcp.data = stream;
}

void stream_start(struct stream *stream, struct tls_context *tls, bool dialled)
{
    stream->is_started = true;
    uv_tcp_nodelay(&stream->tcp, true);
    stream_set_reading(stream, true);
    if (!is_open(stream))
        return;
    if (tls != NULL) {
        stream->tls =
            dialled ? tls_session_dial(tls, &stream->buffers->sealed) : tls_session_accept(tls);
        write_sealed(stream);
    } else if (stream->events->established != NULL) {
        stream->events->established(stream);
    }
}

static void end_tls(struct stream *stream)
{
    if (stream->tls != NULL) {
        tls_end(stream->tls, &stream->buffers->sealed);
        write_sealed(stream);
    }
}

static void on_output_ended(uv_shutdown_t *request, int status)
{
    if (status != 0)
        stream_close(request->handle->data);
}

void stream_end_output(struct stream *stream)
{
    end_tls(stream);
    if (uv_shutdown(&stream->shutdown, handle_of(stream), on_output_ended) != 0)
        stream_close(stream);
}

static void on_closed(uv_handle_t *handle)
{
    struct stream *stream = handle->data;
    stream->events->closed(stream);
}

/* The session goes at once, since a flood can close thousands before the loop frees any. */
void stream_close(struct stream *stream)
{
    tls_session_destroy(stream->tls);
    stream->tls = NULL;
    throttle_cancel(stream->throttle, &stream->handshake);
    if (is_open(stream))
        uv_close((uv_handle_t *)&stream->tcp, on_closed);
}

void stream_close_politely(struct stream *stream)
{
    end_tls(stream);
    stream_close(stream);
}

void stream_buffers_release(struct stream_buffers *buffers)
{
    buffer_release(&buffers->opened);
    buffer_release(&buffers->sealed);
}
