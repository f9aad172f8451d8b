/* What replication calls on the thing that it replicates. All calls come from the state machine's
 * own loop, inside applier_turn(). */
#pragma once

#include <stdint.h>

#include "proto/base/buffer.h"
#include "proto/base/error.h"
#include "replication/membership.h"
#include "replication/memory_limit.h"
#include "replication/storage/snapshot_file.h"

/* One proposal, at its place in the log. Every replica gets the same ones in the same order, each
 * exactly once. */
struct committed {
    uint64_t index;  /* of its entry */
    int64_t time_ms; /* log time: never goes back, and is the same on every replica */
    uint64_t origin; /* the id of the node that proposed it */
    uint64_t incarnation;
    struct memory_stamp memory;
    struct slice commands;
    void *request; /* as given to applier_propose(), if this node still waits for it; else NULL */
};

enum outcome {
    OUTCOME_DONE,
    OUTCOME_REFUSED, /* it did not and never will take effect */
    OUTCOME_UNKNOWN, /* it may have taken effect, or may do so before this node's next proposal */
};

struct state_machine {
    /* Must depend on nothing but the state and `committed`, apart from serving `request`. */
    void (*apply)(struct state_machine *machine, const struct committed *committed);

    /* A proposal ends either in apply() with its request or here, in the order proposed. */
    void (*proposal_failed)(struct state_machine *machine, void *request, enum outcome outcome);

    /* If `passed`, the state now has every write that was acknowledged anywhere before the barrier
     * was requested. Otherwise the time ran out. Barriers end in the order requested. */
    void (*barrier_ended)(struct state_machine *machine, void *request, bool passed);

    /* `error` is NULL if a snapshot that is no older than the request is durable. */
    void (*snapshot_ended)(struct state_machine *machine, void *request, const struct error *error);

    /* Unless the change was made, `reason` says why not. */
    void (*change_ended)(struct state_machine *machine, void *request, enum change_outcome outcome,
                         const struct error *reason);

    /* The last call of each turn: the moment to propose what was gathered and to send replies. */
    void (*end_turn)(struct state_machine *machine);

    /* Of the state, in O(1). Replicas compare it after equal entries. */
    uint64_t (*digest)(struct state_machine *machine);

    /* Roughly how many bytes a snapshot would take. */
    uint64_t (*size)(struct state_machine *machine);

    /* Optional. In O(1). */
    struct memory_use (*memory)(struct state_machine *machine);

    /* Writes the state as records. It runs on a frozen copy, and must change nothing. */
    bool (*save)(struct state_machine *machine, struct snapshot_writer *writer,
                 struct error *error);

    /* Replace the state with a snapshot's: begin, each saved record in order, end. This takes many
     * turns, during which nothing is applied and no barrier passes. A failure stops the node. */
    void (*begin_load)(struct state_machine *machine);
    bool (*load_record)(struct state_machine *machine, struct slice record, struct error *error);
    bool (*end_load)(struct state_machine *machine, struct error *error);

    /* The node has stopped for good: on request (`error` is NULL), or because it cannot go on.
     * Every request has ended before this call. */
    void (*stopped)(struct state_machine *machine, const struct error *error);
};
