/* Calls as bytes.
 *
 * A call is stored as its code, its database, the number of arguments after the name, and those
 * arguments as the client sent them. The commands of a proposal are a format number and then its
 * writes. A proposal with no writes is empty. In format 2, the writes come after a list of
 * *catch-ups*: keys whose overdue work (keyspace/alarms.h) is to be done first, for the sake of the
 * origin's reads. Such keys exist only from cluster version 2 on. */
#pragma once

#include "node/commands/command.h"
#include "node/keyspace/pack.h"

/* Returns the proposal, ready for writes to be appended. */
struct buffer *proposal_open(struct buffer *proposal);

void catch_ups_add(struct buffer *catch_ups, const struct database *database, struct slice key);

/* Takes the next, or returns false. */
bool catch_ups_take(struct unpacker *in, unsigned *database, struct slice *key);

/* For a proposal that has all its writes. It leaves `catch_ups` empty. */
void proposal_add_catch_ups(struct buffer *proposal, struct buffer *catch_ups);

/* Takes what comes before the writes off the commands of a proposal, and checks the format. */
bool proposal_take_head(struct unpacker *in, uint32_t version, struct slice *catch_ups,
                        struct error *error);

void call_encode(const struct call *call, struct buffer *out);

/* The part before the arguments, which the caller then packs. `argc` counts the name. */
void call_encode_head(const struct command *command, unsigned database, size_t argc,
                      struct buffer *out);

/* The call borrows the bytes, and keeps its argv in `argument_list`. The caller sets its command,
 * options, context and reply. Returns false if the bytes are not a call. */
bool call_decode(struct call *call, struct keyspace *keyspace, struct buffer *argument_list,
                 struct unpacker *in, uint64_t *code);

/* The same for a write, whose context is set. It also finds the row and parses the call, and so
 * fails on what the context's version does not have. */
bool call_decode_write(struct call *call, struct keyspace *keyspace, struct buffer *argument_list,
                       struct unpacker *in, struct error *error);

/* The same for a write with COMMAND_BLOCKS that travels as an argument of `outer`. */
bool call_decode_blocking(struct call *call, const struct call *outer, struct buffer *argument_list,
                          struct slice encoded, struct error *error);
