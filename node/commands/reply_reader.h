/* Reads back replies that a handler has written to a buffer. It trusts them to be whole. */
#pragma once

#include "node/commands/reply.h"

/* A scalar, or the header of an aggregate. */
struct reply_item {
    char type;
    int64_t number;    /* an integer, or the length of a string or aggregate; -1 is RESP2's null */
    struct slice text; /* a string's bytes, or else the line after the type */
};

/* Takes an item off the front of `replies`. */
struct reply_item reply_read(struct slice *replies);

/* Gives a portable reply again, as its handler would have written it to `reply`. */
void reply_render(struct reply *reply, struct slice portable);
