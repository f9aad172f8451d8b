/* The shapes that operations' values must have, written as short patterns:
 *
 *   _  anything       n  a number         s  a string       [...]  a vector of just these items
 *   0  nil            i  a whole number   b  a boolean      *x     a vector or set of any x
 *   ?x x or nil       m  a map to whole numbers             t      {:from a :to b :amount whole}
 *   =  what the invocation has in that place
 */
#pragma once

#include "cluster-tests/checker/edn.h"

/* `invoked` is the invocation's value, and may be NULL if the pattern has no "=". */
bool shape_matches(const char *pattern, const struct edn *value, const struct edn *invoked);
