/* A failure in words, for a person: what failed, with which value, and what to do. */
#pragma once

#include <stdbool.h>

struct error {
    int code; /* the errno behind it, or 0 */
    char text[512];
};

/* Fills in `error` and returns false, so that a function can `return error_set(...)`. The
 * old text may be one of the arguments. */
bool error_set(struct error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Puts "<context>: " in front of the text, and returns false. */
bool error_wrap(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
