/* A client's calls, in order, while they wait for the cluster. A read or a local call is kept
 * whole, as parsed. A write leaves only its place here, since its bytes come back from the log. */
#pragma once

#include "node/machine/codec.h"

struct step {
    const struct command *command;
    size_t body_length; /* of a transaction's header */
};

enum {
    /* A longer list of arguments is freed after use, and counts as the client's. */
    KEPT_ARGUMENTS = 4096
};

static inline size_t argument_list_bytes(size_t argc)
{
    return argc > KEPT_ARGUMENTS ? argc * sizeof(struct slice) : 0;
}

/* All zeros is none. */
struct steps {
    struct buffer bytes;
    size_t count;
    size_t command_bytes; /* the calls' encoded size */
    size_t write_bytes;   /* the part of that which is not in `bytes` */
    size_t list_bytes;    /* what their arguments take when they are decoded */
};

static inline bool has_options(const struct command *command)
{
    return command->parse != NULL || command->parse_local != NULL;
}

/* A write is appended to `writes`. */
static inline void steps_add(struct steps *steps, const struct call *call, struct buffer *writes)
{
    bool is_write = (call->command->flags & COMMAND_WRITE) != 0;
    struct step step = {call->command, call->body_length};
    buffer_append(&steps->bytes, &step, sizeof step);
    if (!is_write && has_options(call->command))
        buffer_append(&steps->bytes, &call->options, sizeof call->options);
    struct buffer *out = is_write ? writes : &steps->bytes;
    size_t start = out->size;
    call_encode(call, out);
    steps->count++;
    steps->list_bytes += argument_list_bytes(call->argc);
    steps->command_bytes += out->size - start;
    steps->write_bytes += is_write ? out->size - start : 0;
}

/* What they hold on to, in bytes. */
static inline size_t steps_weight(const struct steps *steps)
{
    return steps->bytes.size + steps->write_bytes + steps->list_bytes;
}

/* Takes the next step. Unless it is a write, its call is decoded as by call_decode(). */
static inline struct step steps_take(struct unpacker *in, struct call *call,
                                     struct keyspace *keyspace, struct buffer *argument_list)
{
    struct step step;
    assert(in->left >= sizeof step);
    memcpy(&step, unpack_raw(in, sizeof step).data, sizeof step);
    if ((step.command->flags & COMMAND_WRITE) != 0)
        return step;
    if (has_options(step.command)) {
        assert(in->left >= sizeof call->options);
        memcpy(&call->options, unpack_raw(in, sizeof call->options).data, sizeof call->options);
    }
    uint64_t code;
    call_decode(call, keyspace, argument_list, in, &code);
    return step;
}
