/* Injects faults, and mends them when their time is up. */
#pragma once

#include "cluster-tests/sim/faults.h"

struct nemesis *nemesis_create(struct run *run);

void nemesis_inject(struct run *run, enum fault_kind kind, int node, uint64_t duration_ms);

/* Keeps drawing from the faults whose bits are set in `kinds`, and has nodes restarted. */
void nemesis_start(struct run *run, uint64_t kinds, uint64_t mean_gap_ms);

/* Ends all faults, its own and those that were made by hand, and has nodes restarted at once. */
void nemesis_make_peace(struct run *run);
