/* The commands that a client has sent and that have not been answered yet.
 *
 * The commands that one turn takes from a client are a burst, which waits as a whole: for a read
 * index, or for a proposal that holds its writes. A client's bursts are answered first to last,
 * which is what keeps its commands in order:
 *
 * - A burst with a write runs whole, reads included, while its proposal is applied. Only the reads
 *   after its last write may be put off for want of room.
 * - Reads behind a write whose fate is open, or unknown, wait for a proposal too, even an empty
 *   one, since proposals end in order and each settles those before it.
 * - A proposal also serves as a read index for the client's earlier reads, so if those still wait,
 *   they run just before it. If it fails they fail, or they could see a write that came later.
 * - A BOUNDED or LOCAL read for which the data is fresh enough waits only for its place. If what it
 *   waited behind fails, it runs all the same, provided that the data is still fresh enough. */
#pragma once

#include "node/clients/connection.h"

/* What a burst waits for. Each serves for those before it as well. */
enum need {
    NEEDS_NOTHING,
    NEEDS_READ_INDEX,
    NEEDS_PROPOSAL,
};

/* How its commands are to be answered. Local ones run whatever the fate, and so do reads whose
 * level the data satisfies. */
enum fate {
    FATE_PENDING,
    FATE_RUN,
    FATE_REFUSED,
    FATE_UNKNOWN,
};

TAILQ_HEAD(burst_queue, burst);

struct burst {
    struct pipeline *pipeline;
    TAILQ_ENTRY(burst) in_pipeline;
    TAILQ_ENTRY(burst) in_queue; /* its batch's while it is pending, and then to be answered */
    struct burst_queue *batch;
    enum need need;
    enum fate fate;
    uint64_t staleness_ms; /* the least that any of its reads allows */
    bool overtaken; /* a snapshot may have brought writes that the client sent after its reads */
    bool alone;     /* later commands wait until it has been answered */
    struct steps steps;
    size_t answered_bytes; /* of the steps */
    size_t writes_end;     /* in the steps: past the last write, and the rest of its transaction */
    size_t counted_bytes;
};

struct pipeline {
    struct connection *connection;
    struct burst_queue bursts;
    struct burst resident;       /* saves most an allocation; it is free if it has no pipeline */
    const struct burst *writing; /* the latest whose writes are or were applied, or NULL */
    size_t unanswered_commands;
    size_t unanswered_bytes;
    size_t open_proposals;
    uint64_t last_proposal; /* the number, from 1, of the latest that it has a burst in */
    bool unsettled;         /* a write timed out, and might yet take effect */
    bool has_failed;        /* a batch did, since input was last taken */
};

/* Starts a burst at the end. */
struct burst *pipeline_open_burst(struct pipeline *pipeline);

/* Adds a parsed call. A write's bytes go to `writes`. */
void burst_add(struct burst *burst, const struct call *call, struct buffer *writes);

/* Adds the body of a transaction, whose writes the caller has seen to. It takes the bytes. */
void burst_add_steps(struct burst *burst, struct steps *steps);

/* Counts a burst that is complete as its client's, until it is freed. */
void burst_count(struct burst *burst);

static inline bool burst_has_writes(const struct burst *burst)
{
    return burst->steps.write_bytes > 0;
}

static inline bool burst_is_answered(const struct burst *burst)
{
    return burst->answered_bytes == burst->steps.bytes.size;
}

/* Takes a pending burst out of its batch. */
void burst_decide(struct burst *burst, enum fate fate);

/* Decides the reads that are ahead of the first open proposal. */
void pipeline_decide_earlier_reads(struct pipeline *pipeline, enum fate fate);

/* A snapshot is about to be loaded. It may hold the open writes, which earlier reads must not see.
 */
void pipeline_give_way_to_snapshot(struct pipeline *pipeline);

/* Whether a command that has been taken, and is not answered, might change the data or the members.
 */
bool pipeline_may_yet_write(const struct pipeline *pipeline);

/* These free the bursts that have been answered, or all. */
void pipeline_retire(struct pipeline *pipeline);
void pipeline_release(struct pipeline *pipeline);
