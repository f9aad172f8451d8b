/* What may write to a board with a window: only increments by whole numbers, and removals. */
#pragma once

#include "node/commands/command.h"

#define WINDOW_TAKES_INCREMENTS                                                                    \
    "ERR a board with a WINDOW takes only increments by whole numbers, and removals"
#define WINDOW_GAIN_TOO_LARGE "ERR a member may gain or lose at most 2^47 in a sixtieth of a WINDOW"

static inline bool key_has_window(const struct key *key)
{
    return key_has_parts(key) && key_extras(key)->window_ms != 0;
}

bool window_accepts_slowly(struct call *call, const struct key *key, bool increments, double score);

/* Whether that score may be written at the call's first key, where `key` is or NULL. If a window
 * there or in its definition says no, this replies with the error. */
static inline bool window_accepts(struct call *call, const struct key *key, bool increments,
                                  double score)
{
    return (key != NULL && !key_has_window(key)) ||
           window_accepts_slowly(call, key, increments, score);
}

/* The whole of ZADD with INCR and any other zset_flags, reply included, for an accepted amount. */
void window_increment(struct call *call, struct key *key, struct slice member, double amount,
                      unsigned flags);
