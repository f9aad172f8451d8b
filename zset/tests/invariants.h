#pragma once

#include "zset/zset.h"

/* Aborts unless every rule of the set's structure holds, and its byte count is exact. O(n). */
void check_invariants(const struct zset *set);
