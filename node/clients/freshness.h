/* How old this node's data may be, which decides whether a BOUNDED or LOCAL read needs a read
 * index.
 *
 * Once a read index has been applied, the data has every write that was acknowledged before it was
 * asked for. The age counts from then, on this node's clock alone. While some connection is
 * BOUNDED, read indexes are asked for in the background, without waiting for each other, so that
 * the age stays under the round trip plus the interval between them. */
#pragma once

#include <stdbool.h>

#include "node/clients/staleness.h"

/* All zeros is a node that has just started, and may have served newer data than it has now. */
struct freshness {
    bool known;
    uint64_t as_of_ms;
    uint64_t round_trip_ms; /* of the latest read index */
    uint64_t asked_ms;      /* when that was started */
    uint64_t interval_ms;   /* between read indexes; 0 while no bound is in use */
    uint64_t review_ms;     /* when the connections' bounds are next looked at */
};

/* The data has every write that was acknowledged before this time. */
void freshness_confirm(struct freshness *freshness, uint64_t as_of_ms);

void freshness_note_read_index(struct freshness *freshness, uint64_t started_ms,
                               uint64_t passed_ms);

/* `now_ms` must have been read after the command arrived. */
static inline bool freshness_suffices(const struct freshness *freshness, uint64_t staleness_ms,
                                      uint64_t now_ms)
{
    return freshness->known && now_ms - freshness->as_of_ms < staleness_ms;
}

/* Keeps the data fresh enough for this level, for as long as a connection has it. */
void freshness_demand(struct freshness *freshness, uint64_t staleness_ms);

/* Now and then it forgets the demands and returns true. They must then be made again. */
bool freshness_review(struct freshness *freshness, uint64_t now_ms);

/* When the next read index should be asked for, or NEVER. */
uint64_t freshness_next_read_index_ms(const struct freshness *freshness);
