/* Calls as bytes, and the window through which stored calls are run.
 *
 * A call is stored as its code, its database, the number of arguments after the name, and those
 * arguments as the client sent them. A window decodes a run of calls, from any connections, and
 * overlaps their cache misses before the first of them runs. */
#pragma once

#include "node/commands/command.h"
#include "node/keyspace/pack.h"

enum {
    WINDOW_SIZE = ZSET_BATCH
};

/* All zeros but for `instance` is an empty window. */
struct window {
    struct instance *instance;
    size_t count;
    struct call calls[WINDOW_SIZE];
    struct buffer argument_lists[WINDOW_SIZE];
};

void call_encode(const struct call *call, struct buffer *out);

/* Decodes one call into the window, which must have room. It borrows the bytes. The caller sets its
 * command, options, connection and reply. Returns NULL if the bytes are not a call. */
struct call *window_add(struct window *window, struct unpacker *in, uint64_t *code);

/* Looks up the calls' first keys and prefetches what they will touch. Then the caller runs them. */
void window_prefetch(struct window *window);

void window_clear(struct window *window);
void window_release(struct window *window);
