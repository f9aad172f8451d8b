#include "node/session/freshness.h"

#include <sys/param.h>

#include "replication/io/alarm.h"

enum {
    MIN_INTERVAL_MS = 2,

    /* So that a node that is cut off has nearly all of a long bound left. */
    MAX_INTERVAL_MS = 100,

    /* The rest of the time that a bound leaves over the round trip is for barriers that are late.
     */
    BARRIERS_PER_SLACK = 4,

    REVIEW_INTERVAL_MS = 500,
};

void freshness_confirm(struct freshness *freshness, uint64_t as_of_ms)
{
    freshness->known = true;
    freshness->as_of_ms = MAX(freshness->as_of_ms, as_of_ms);
}

void freshness_note_barrier(struct freshness *freshness, uint64_t started_ms, uint64_t passed_ms)
{
    uint64_t round_trip_ms = passed_ms - started_ms;
    if (round_trip_ms > freshness->round_trip_ms + freshness->interval_ms)
        freshness->review_ms = 0;
    freshness->round_trip_ms = round_trip_ms;
    freshness_confirm(freshness, started_ms);
}

/* No pace can keep a bound that is within the round trip. Barriers then only go on measuring it. */
static uint64_t interval_for(uint64_t bound_ms, uint64_t round_trip_ms)
{
    if (bound_ms <= round_trip_ms + MIN_INTERVAL_MS)
        return MAX_INTERVAL_MS;
    uint64_t share_ms = (bound_ms - round_trip_ms) / BARRIERS_PER_SLACK;
    return MIN(MAX(share_ms, MIN_INTERVAL_MS), MAX_INTERVAL_MS);
}

void freshness_demand(struct freshness *freshness, uint64_t staleness_ms)
{
    if (staleness_ms == STALENESS_NONE || staleness_ms == STALENESS_ANY)
        return;
    uint64_t interval_ms = interval_for(staleness_ms, freshness->round_trip_ms);
    if (freshness->interval_ms == 0 || interval_ms < freshness->interval_ms)
        freshness->interval_ms = interval_ms;
}

uint64_t freshness_next_barrier_ms(struct freshness *freshness, const struct instance *instance,
                                   uint64_t now_ms)
{
    if (freshness->interval_ms != 0 && now_ms >= freshness->review_ms) {
        freshness->review_ms = now_ms + REVIEW_INTERVAL_MS;
        freshness->interval_ms = 0;
        for (const struct connection *each = TAILQ_FIRST(&instance->connections); each != NULL;
             each = TAILQ_NEXT(each, in_instance))
            freshness_demand(freshness, each->staleness_ms);
    }
    freshness_demand(freshness, instance->default_staleness_ms);
    return freshness->interval_ms != 0 ? freshness->asked_ms + freshness->interval_ms : NEVER;
}
