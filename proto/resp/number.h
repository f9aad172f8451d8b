/* Numbers as text, read and written as Redis 8 does, whatever the locale. A parser returns false,
 * and leaves `value` alone, unless it accepts the whole text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/base/buffer.h"

enum {
    /* The room that a printer needs. It adds no NUL, and may scribble on the room it leaves. */
    RESP_NUMBER_ROOM = 32
};

/* Appends the digits at `at` to `number`, which may wrap, and returns where they end. */
static inline const char *resp_take_digits(const char *at, const char *end, uint64_t *number)
{
    for (uint64_t digit; at < end && (digit = (uint64_t)(uint8_t)*at - '0') <= 9; at++)
        *number = 10 * *number + digit;
    return at;
}

/* Only the form that resp_print_integer() writes: no "+", spaces, leading zeros or "-0". */
bool resp_parse_integer(struct slice text, int64_t *value);

/* A score, increment or weight: decimal or hexadecimal as in C, or "inf" or "infinity" in any case,
 * with an optional sign. Refuses NaN, spaces, and what overflows or underflows to zero. "-0" is
 * negative zero. (Redis 8.8 lets some near misses through, such as 2e308 and 1e-330.) */
bool resp_parse_double(struct slice text, double *value);

/* For a text that was read as `value`, which is at least 2^53 either way: whether it is a whole
 * number other than that. One in hexadecimal counts as such. */
bool resp_rounds_whole_number(struct slice text, double value);

/* One end of a score range, after the caller has taken off any "(". Also accepts leading spaces,
 * reads the empty text as 0, stops at a NUL, and takes overflow as infinity and underflow as 0. */
bool resp_parse_bound(struct slice text, double *value);

/* The printers return the number of bytes written. */
size_t resp_print_integer(char *out, int64_t value);

/* The shortest digits that read back as `value`: "3", "0.1", "1.5e+300", "-inf", "-0", "nan".
 * A whole number up to 2^62 is written in full. */
size_t resp_print_double(char *out, double value);
