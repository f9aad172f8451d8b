#include "proto/base/buffer.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/base/memory.h"

enum {
    SMALLEST_CAPACITY = 64
};

void buffer_grow(struct buffer *buffer, size_t extra)
{
    size_t needed = buffer->size + extra + 1;
    size_t doubled = buffer->capacity > 0 ? 2 * buffer->capacity : SMALLEST_CAPACITY;
    buffer->capacity = needed > doubled ? needed : doubled;
    buffer->data = must_realloc(buffer->data, buffer->capacity);
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    va_list measured;
    va_copy(measured, arguments);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    assert(length >= 0);
    size_t room = (size_t)length + 1;
    buffer->size += (size_t)vsnprintf(buffer_reserve(buffer, room), room, format, arguments);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    assert(size <= buffer->size);
    buffer->size -= size;
    if (size > 0 && buffer->size > 0)
        memmove(buffer->data, buffer->data + size, buffer->size);
}

void buffer_trim(struct buffer *buffer)
{
    if (buffer->size == 0) {
        buffer_release(buffer);
    } else {
        buffer->capacity = buffer->size + 1;
        buffer->data = must_realloc(buffer->data, buffer->capacity);
    }
}

void buffer_release(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
