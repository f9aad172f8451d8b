/* Lua 5.1's patterns. Its own matcher can backtrack for years and overflow the C stack, all within
 * one call. This one charges the meter as it goes, and limits its depth. */
#pragma once

#include <lua5.1/lua.h>

#include "proto/base/buffer.h"

/* Set the first two fields. Errors in a pattern are raised in `lua`. */
struct match {
    lua_State *lua;
    struct slice subject;
    struct slice whole; /* what matched */

    /* Private. */
    int depth;
    int capture_count;
    struct capture {
        const char *start;
        const char *end; /* NULL while it is open */
        bool is_position;
    } captures[LUA_MAXCAPTURES];
};

/* Whether the pattern matches at this offset, which is at most the subject's size. A leading "^" is
 * the caller's business. */
bool pattern_match(struct match *match, const char *pattern, size_t offset);

/* Counts from 0. If there are no captures, the whole match is the first. */
void pattern_push_capture(const struct match *match, int number);

/* Returns how many it pushed. With `or_whole`, that is at least one. */
int pattern_push_captures(const struct match *match, bool or_whole);
