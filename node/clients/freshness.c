#include "node/clients/freshness.h"

#include <sys/param.h>

#include "replication/io/alarm.h"

enum {
    MIN_INTERVAL_MS = 2,

    /* So that a node that is cut off has nearly all of a long bound left. */
    MAX_INTERVAL_MS = 100,

    /* The rest of the time that a bound leaves over the round trip is for read indexes that are
     * late.
     */
    READ_INDEXES_PER_SLACK = 4,

    REVIEW_INTERVAL_MS = 500,
};

void freshness_confirm(struct freshness *freshness, uint64_t as_of_ms)
{
    freshness->known = true;
    freshness->as_of_ms = MAX(freshness->as_of_ms, as_of_ms);
}

void freshness_note_read_index(struct freshness *freshness, uint64_t started_ms, uint64_t passed_ms)
{
    uint64_t round_trip_ms = passed_ms - started_ms;
    if (round_trip_ms > freshness->round_trip_ms + freshness->interval_ms)
        freshness->review_ms = 0;
    freshness->round_trip_ms = round_trip_ms;
    freshness_confirm(freshness, started_ms);
}

/* No pace can keep a bound that is within the round trip. Read indexes then only go on measuring
 * it. */
static uint64_t interval_for(uint64_t bound_ms, uint64_t round_trip_ms)
{
    if (bound_ms <= round_trip_ms + MIN_INTERVAL_MS)
        return MAX_INTERVAL_MS;
    uint64_t share_ms = (bound_ms - round_trip_ms) / READ_INDEXES_PER_SLACK;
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

bool freshness_review(struct freshness *freshness, uint64_t now_ms)
{
    if (freshness->interval_ms == 0 || now_ms < freshness->review_ms)
        return false;
    freshness->review_ms = now_ms + REVIEW_INTERVAL_MS;
    freshness->interval_ms = 0;
    return true;
}

uint64_t freshness_next_read_index_ms(const struct freshness *freshness)
{
    return freshness->interval_ms != 0 ? freshness->asked_ms + freshness->interval_ms : NEVER;
}
