/* Random numbers from the kernel, for what must differ between runs and between machines. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

static inline uint64_t entropy_draw(void)
{
    uint64_t bits;
    if (getentropy(&bits, sizeof bits) != 0)
        abort(); /* the kernel has no getrandom(2), or a filter forbids it */
    return bits;
}
