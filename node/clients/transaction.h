/* What a connection has watched, and has queued since MULTI. */
#pragma once

#include "node/clients/steps.h"

/* All zeros is neither. */
struct transaction {
    struct buffer watches;
    size_t unanswered_watches;

    bool open;
    bool aborted;
    bool grows;
    bool needs_time;
    bool selects;      /* a SELECT is queued */
    unsigned database; /* of the next command to be queued */
    struct steps steps;
    struct buffer writes;
    size_t write_count;
};

/* Takes a parsed call. Fails if the transaction has become too large. */
bool transaction_queue(struct transaction *transaction, const struct call *call,
                       struct error *error);

/* If it is open, its EXEC will fail. */
void transaction_abort(struct transaction *transaction);

void transaction_forget_watches(struct transaction *transaction);

/* Leaves MULTI, and forgets what was watched. */
void transaction_reset(struct transaction *transaction);
