#include "cluster-tests/checker/budget.h"

#include <time.h>

double budget_now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

const char *budget_shortage(const struct budget *budget)
{
    if (budget->used_bytes > budget->limit_bytes)
        return "out of memory";
    return budget_now_s() >= budget->deadline_s ? "out of time" : NULL;
}
