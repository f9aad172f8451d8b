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

/* How long until an entry's stamp would change anything. It goes by the clock that stamps entries,
 * so this node's own wall clock may be wrong. */
static int64_t wait_ms(const struct ticker *ticker, const struct instance *instance,
                       uint64_t now_ms)
{
    const struct keyspace *keyspace = instance->keyspace;
    if (keyspace_holds_due_keys(keyspace))
        return 0; /* they were too many to remove at once */
    struct time_stamp stamp = cluster_time_at(applier_status(instance->applier)->time, now_ms);
    int64_t pause_ms = (int64_t)(ticker->advanced_ms + MIN_INTERVAL_MS - now_ms);
    if (time_stamp_rewinds(stamp, keyspace->time_ms))
        return pause_ms;
    return MAX(pause_ms, keyspace->next_deadline - MAX(stamp.time_ms, 0));
}

void ticker_turn(struct ticker *ticker, struct instance *instance)
{
    if (applier_status(instance->applier)->role != ROLE_LEADER || ticker->is_open)
        return;
    uint64_t now_ms = instance->now_ms;
    if (instance->keyspace->time_ms != ticker->seen_time_ms) {
        ticker->seen_time_ms = instance->keyspace->time_ms;
        ticker->advanced_ms = now_ms;
    }
    int64_t left_ms = wait_ms(ticker, instance, now_ms);
    if (left_ms > 0) {
        applier_wake_within(instance->applier, (uint64_t)MIN(left_ms, MAX_SLEEP_MS));
        return;
    }
    ticker->advanced_ms = now_ms;
    ticker->is_open = true;
    ticker->write.request.ended = end_tick;
    applier_propose(instance->applier, slice_of(""), &ticker->write.request);
}
