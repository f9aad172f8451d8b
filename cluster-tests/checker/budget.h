/* The time and memory that a check may use. Whoever allocates in bulk charges it here, and every
 * loop that can run long asks whether to go on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct budget {
    double deadline_s; /* on the clock of budget_now_s() */
    size_t limit_bytes;
    size_t used_bytes;
};

double budget_now_s(void);

/* "out of time" or "out of memory", or NULL while there is some of both. */
const char *budget_shortage(const struct budget *budget);
