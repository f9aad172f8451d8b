/* What a node knows of its own memory and its peers', and the stamp that it makes of that as
 * leader. See replication/memory_limit.h. */
#pragma once

#include "replication/memory_limit.h"
#include "replication/replica/core/core.h"

struct memory_watch {
    struct memory_report from[PEERS_MAX];
    uint64_t own_report_ms; /* when the last came; 0 before the first */

    /* The log's end when this node started. A report from before that is of a replay, and all that
     * has been charged since would count as used. */
    struct log_position first_usable;
};

void memory_watch_take_own(struct memory_watch *watch, const struct core *core,
                           const struct memory_report *report);

void memory_watch_to_wire(const struct memory_watch *watch, const struct core *core,
                          Wire__PeerStatus *status);
void memory_watch_from_wire(struct memory_watch *watch, int peer, const Wire__PeerStatus *status);

/* A proposal carries its origin's limit, so that it cannot overtake the news of a new one. */
uint64_t memory_watch_limit_to_forward(const struct memory_watch *watch, const struct core *core);

/* The smallest limit of the voters within reach, or 0 if none has one. */
uint64_t memory_watch_limit(const struct memory_watch *watch, const struct core *core);

/* `origin_limit` came with the proposal, or is 0. It counts for that one alone, which may be old.
 * Returns false if there may be a limit, and nobody knows the use yet. */
bool memory_watch_stamp(const struct memory_watch *watch, const struct core *core,
                        uint64_t origin_limit, struct memory_stamp *stamp);
