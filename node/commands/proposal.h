/* The commands of a proposal: a format version, and then its writes as window.h stores them. A
 * proposal with no writes is empty. */
#pragma once

#include "node/commands/window.h"

/* Appends a write, as call_encode() gave it. */
void proposal_add(struct buffer *proposal, struct slice encoded_call);

/* Runs the writes of a proposal that no client waits for. Fails, perhaps part of the way through,
 * on one that this release does not understand; the node must then apply nothing more. */
bool proposal_apply(struct window *window, struct slice proposal, struct error *error);

/* A write that travels, encoded, as an argument of another. */
struct nested_call {
    struct call call;
    struct buffer argument_list;
};

/* Decodes and parses it. If that succeeds, it borrows the bytes until it is closed. */
bool nested_call_open(struct nested_call *nested, struct instance *instance, struct slice encoded,
                      unsigned required_flags, struct error *error);
void nested_call_run(struct nested_call *nested, struct reply *reply);
void nested_call_close(struct nested_call *nested);
