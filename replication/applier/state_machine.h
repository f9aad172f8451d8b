/* What replication calls on the thing that it replicates. All calls come from the state machine's
 * own loop, inside applier_turn(). */
#pragma once

#include <stdint.h>
#include <sys/queue.h>

#include "proto/base/buffer.h"
#include "proto/base/error.h"
#include "replication/cluster_version.h"
#include "replication/membership.h"
#include "replication/memory_limit.h"
#include "replication/record_list.h"
#include "replication/storage/snapshot_file.h"

enum outcome {
    OUTCOME_DONE,
    OUTCOME_REFUSED, /* it did not and never will take effect */
    OUTCOME_UNKNOWN, /* it may have taken effect, or may do so before this node's next proposal */
};

/* The requests of applier.h. A caller embeds one in a struct of its own, sets the callback, and
 * keeps it alive and in place until the request has ended. The other fields are the applier's. */

/* Proposals end in the order proposed. One that is applied is left for apply() to end. */
struct proposal_request {
    void (*ended)(struct proposal_request *request, enum outcome outcome);
};

/* If `passed`, the state now has every write that was acknowledged anywhere before the request.
 * Otherwise the time ran out. These end in the order requested. */
struct read_index_request {
    void (*ended)(struct read_index_request *request, bool passed);
    STAILQ_ENTRY(read_index_request) siblings;
    uint64_t number; /* of the first question that is asked after it */
    uint64_t index;  /* UINT64_MAX until it is answered */
    uint64_t deadline_ms;
};

/* `error` is NULL if a snapshot that is no older than the request is durable. */
struct snapshot_request {
    void (*ended)(struct snapshot_request *request, const struct error *error);
    STAILQ_ENTRY(snapshot_request) siblings;
    uint64_t index;
};

/* Unless the change was made, `reason` says why not. */
struct change_request {
    void (*ended)(struct change_request *request, enum change_outcome outcome,
                  const struct error *reason);
    SLIST_ENTRY(change_request) siblings;
    uint64_t number;
};

/* One proposal, at its place in the log. Every node gets the same ones in the same order, each
 * exactly once. */
struct committed {
    uint64_t index;  /* of its entry */
    int64_t time_ms; /* log time (log_time.h) */
    bool rewinds;    /* only then is it earlier than the last proposal's */
    uint64_t origin; /* the id of the node that proposed it */
    uint64_t incarnation;
    uint32_t version; /* the cluster version in force for this entry */
    struct memory_stamp memory;
    struct slice commands;
    struct proposal_request *request; /* if this node proposed it and still waits; else NULL */
};

struct state_machine {
    /* Must depend on nothing but the state and `committed`, apart from serving `request`. */
    void (*apply)(struct state_machine *machine, const struct committed *committed);

    /* Optional. False while an earlier log time would bring back something that has expired. Must
     * depend on nothing but the state. */
    bool (*may_rewind)(struct state_machine *machine);

    /* The last call of each turn: the moment to propose what was gathered and to send replies. */
    void (*end_turn)(struct state_machine *machine);

    /* Of the state, in O(1). Nodes compare it after equal entries. */
    uint64_t (*digest)(struct state_machine *machine);

    /* Roughly how many bytes a snapshot would take. */
    uint64_t (*size)(struct state_machine *machine);

    /* In O(1). */
    struct memory_use (*memory)(struct state_machine *machine);

    /* Save the state as records: begin, steps that each add about `bytes` to `out`, end. Entries
     * may be applied in between, and then add records too, unless `out` has over `max_bytes`. The
     * records are of the state at the last step. The end may come at any time. */
    void (*begin_save)(struct state_machine *machine, struct record_list *out, size_t max_bytes);
    enum save_result (*save)(struct state_machine *machine, size_t bytes, struct error *error);
    void (*end_save)(struct state_machine *machine);

    /* Replace the state with a snapshot's: begin, each saved record in order, end. This takes many
     * turns, during which nothing is applied and no read index is reached. A failure stops the
     * node. */
    void (*begin_load)(struct state_machine *machine);
    bool (*has_room_to_load)(struct state_machine *machine); /* optional: the old one is freed */
    bool (*load_record)(struct state_machine *machine, struct slice record, struct error *error);
    bool (*end_load)(struct state_machine *machine, struct error *error);

    /* The node has stopped for good: on request (`error` is NULL), or because it cannot go on.
     * Every request has ended before this call. */
    void (*stopped)(struct state_machine *machine, const struct error *error);
};
