#include "node/server/ticker.h"

#include <sys/param.h>

enum {
    MIN_INTERVAL_MS = 10,
    MAX_SLEEP_MS = 60000,
};

static void end_tick(struct proposal_request *request, enum outcome outcome)
{
    (void)outcome;
    CONTAINER_OF(request, struct ticker, write.request)->is_open = false;
}

/* It goes by log time and the monotonic clock, so this node's own wall clock may be wrong. */
void ticker_turn(struct ticker *ticker, struct instance *instance)
{
    const struct replication_status *status = applier_status(instance->applier);
    int64_t time_ms = instance->keyspace->time_ms;
    int64_t deadline_ms = instance->keyspace->next_deadline;
    if (deadline_ms == INT64_MAX || status->role != ROLE_LEADER || ticker->is_open)
        return;

    uint64_t now_ms = instance->host->monotonic_ms(instance->host);
    if (time_ms != ticker->seen_time_ms) {
        ticker->seen_time_ms = time_ms;
        ticker->advanced_ms = now_ms;
    }
    /* Keys that are due already were too many to remove at once. */
    if (ticker->ticked_term == status->term && deadline_ms > time_ms) {
        uint64_t due_ms =
            ticker->advanced_ms + (uint64_t)MAX(deadline_ms - time_ms, MIN_INTERVAL_MS);
        if (due_ms > now_ms) {
            applier_wake_within(instance->applier, MIN(due_ms - now_ms, MAX_SLEEP_MS));
            return;
        }
    }
    ticker->advanced_ms = now_ms;
    ticker->ticked_term = status->term;
    ticker->is_open = true;
    ticker->write.request.ended = end_tick;
    applier_propose(instance->applier, slice_of(""), &ticker->write.request);
}
