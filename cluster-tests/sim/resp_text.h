/* Between RESP and the plain text in which workloads write requests and replies. */
#pragma once

#include "proto/base/buffer.h"

/* Appends "MULTI; ZADD k 1 m" as two arrays of bulk strings, and returns how many there were. */
size_t resp_text_encode(struct slice request, struct buffer *out);

/* Appends the first RESP2 reply in `in` as text, and moves `in` past it. Returns false if the reply
 * is not all there; both arguments are then left in the middle. */
bool resp_text_decode(struct slice *in, struct buffer *text);

static inline bool text_contains(struct slice text, const char *part)
{
    return text.size > 0 && memmem(text.data, text.size, part, strlen(part)) != NULL;
}
