/* The shapes that operations' values must have, written as short patterns:
 *
 *   _  anything         s  a string              ?x     x or nil
 *   0  nil              a  not a collection      *x     a vector of any number of x
 *   b  a boolean        c  a vector or set       [...]  a vector of just these items
 *   n  a number         m  a map to whole ones   =      what the invocation has in that place
 *   i  a whole number   t  {:from a :to b :amount whole-number}
 */
#pragma once

#include "cluster-tests/checker/edn.h"

/* `invoked` is the invocation's value, and may be NULL if the pattern has no "=". */
bool shape_matches(const char *pattern, const struct edn *value, const struct edn *invoked);
