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

/* The part before the arguments, which the caller then packs. `argc` counts the name. */
void call_encode_head(const struct command *command, unsigned database, size_t argc,
                      struct buffer *out);

/* Passes over a call that this node has encoded, and returns its bytes. */
struct slice call_skip(struct unpacker *in);

/* The call borrows the bytes, and keeps its argv in `argument_list`. The caller sets its command,
 * options, connection and reply. Returns false if the bytes are not a call. */
bool call_decode(struct call *call, struct instance *instance, struct buffer *argument_list,
                 struct unpacker *in, uint64_t *code);

/* Decodes one call into the window, which must have room. Returns NULL if that fails. */
struct call *window_add(struct window *window, struct unpacker *in, uint64_t *code);

/* Looks up the calls' first keys and prefetches what they will touch. Then the caller runs them. */
void window_prefetch(struct window *window);

void window_clear(struct window *window);
void window_release(struct window *window);
