/* What the code really does, counted the same on every run and under any load.
 *
 * Work is in basic blocks: the compiler calls a hook at the start of each. The library's functions
 * whose time follows from a size are counted by that size. Memory is what malloc hands out, with
 * its own word for each block. rules.mk has the flags that bring all of that here. */
#pragma once

#include <stdint.h>

/* Starts the function that the linker puts in the place of `name`. */
#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

struct gauge {
    uint64_t blocks;
    int64_t bytes;      /* allocated now */
    int64_t peak_bytes; /* for the reader to reset */

    void (*watch)(void); /* optional: called after each allocation */
};

/* The hooks have no argument through which they could reach it. */
extern struct gauge gauge;
