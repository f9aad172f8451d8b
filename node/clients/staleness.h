/* A read level is how old the data may be, in milliseconds. Between the ends, it is BOUNDED. */
#pragma once

#include <stdint.h>

#define STALENESS_NONE UINT64_C(0) /* LINEARIZABLE */
#define STALENESS_ANY UINT64_MAX   /* LOCAL */

enum {
    MAX_BOUND_MS = 24 * 60 * 60 * 1000
};
