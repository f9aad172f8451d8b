/* Checks each reply as it arrives.
 *
 * The log gives the order of the writes, so nothing has to be searched for. The model applies them
 * in that order and keeps every state. A write must get the model's reply. A read must get the
 * reply of some state between the latest that anyone had seen when it was sent and the present one,
 * and counts as having seen the earliest such state. If all do, the history is linearizable.
 *
 * A BOUNDED read may go as far back as what had been seen that long before it was sent, and a LOCAL
 * one any way, but neither behind what its own node had shown.
 *
 * Also checked: no write is applied twice or after a refusal, and a connection's operations take
 * effect in order, those that timed out included. */
#pragma once

#include "cluster-tests/sim/operation.h"

/* One connection's operations. All zeros is a new one, and it must outlive them. */
struct sequence {
    struct operation *last;
    uint64_t staleness_ms;   /* of the read level that was last asked for */
    uint64_t floor;          /* the position that those which have ended have reached */
    uint64_t doubtful_floor; /* and those that timed out, which only a linearizable read must see */
    int64_t settled_tag; /* of the latest to have taken effect; no earlier one may from now on */
};

struct history *history_create(struct run *run);
void history_destroy(struct history *history);

/* Makes an operation and its request, which the caller sends now. */
struct operation *history_begin(struct history *history, struct sequence *sequence,
                                const struct action *action, int node);

/* Its `reply` holds the answer to a command before the last: MULTI, WATCH and the like. */
void history_see_preamble(struct history *history, struct operation *operation);

/* Its `reply` is complete. */
void history_end(struct history *history, struct operation *operation);

/* Its client was told that it may send this again, so it must never take effect. */
void history_invite_resend(struct history *history, struct operation *operation);

/* Its connection has ended first. */
void history_abandon(struct history *history, struct operation *operation);

/* For each proposal once, in the log's order. */
void history_apply(struct history *history, const struct committed *committed,
                   const struct keyspace *keyspace);

/* A hash of all replies and their times. */
uint64_t history_fingerprint(const struct history *history);
