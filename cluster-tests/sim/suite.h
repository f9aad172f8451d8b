/* The fixed set of runs that every change must pass. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Runs one in `thinning` of each scenario's seeds, and all seeds that have ever failed. */
bool suite_run(uint64_t job_count, uint64_t thinning);
