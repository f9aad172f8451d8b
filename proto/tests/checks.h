/* cmocka, the headers that it needs before it, and checks on runs of bytes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "proto/base/buffer.h"

/* A string literal with its embedded NULs. */
#define BYTES(literal) ((struct slice){literal, sizeof(literal) - 1})

static inline void assert_slices_equal(struct slice actual, struct slice expected)
{
    if (!slice_equal(actual, expected))
        fail_msg("got <%.*s>, expected <%.*s>", (int)actual.size, actual.data, (int)expected.size,
                 expected.data);
}
