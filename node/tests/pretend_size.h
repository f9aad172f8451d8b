#pragma once

#include "zset/zset.h"

/* Makes a set in the large form say that it has this many members. Only operations on single
 * members are safe until its true size is put back. */
void pretend_size(struct zset *set, size_t size);
