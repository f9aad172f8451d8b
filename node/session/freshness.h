/* How old this node's data may be, which decides whether a BOUNDED or LOCAL read needs a barrier.
 *
 * A barrier that has passed shows that the data has every write that was acknowledged before the
 * barrier was started. The age counts from that start, on this node's clock alone. While some
 * connection is BOUNDED, barriers are started in the background, without waiting for each other, so
 * that the age stays under the round trip plus the interval between them. */
#pragma once

#include "node/commands/instance.h"

/* All zeros is a node that has just started, and may have served newer data than it has now. */
struct freshness {
    bool known;
    uint64_t as_of_ms;
    uint64_t round_trip_ms; /* of the latest barrier */
    uint64_t asked_ms;      /* when that was started */
    uint64_t interval_ms;   /* between barriers; 0 while no bound is in use */
    uint64_t review_ms;     /* when the connections' bounds are next looked at */
};

/* The data has every write that was acknowledged before this time. */
void freshness_confirm(struct freshness *freshness, uint64_t as_of_ms);

void freshness_note_barrier(struct freshness *freshness, uint64_t started_ms, uint64_t passed_ms);

/* `now_ms` must have been read after the command arrived. */
static inline bool freshness_suffices(const struct freshness *freshness, uint64_t staleness_ms,
                                      uint64_t now_ms)
{
    return freshness->known && now_ms - freshness->as_of_ms < staleness_ms;
}

/* Keeps the data fresh enough for this level, for as long as a connection has it. */
void freshness_demand(struct freshness *freshness, uint64_t staleness_ms);

/* When the next barrier should be started, or NEVER. */
uint64_t freshness_next_barrier_ms(struct freshness *freshness, const struct instance *instance,
                                   uint64_t now_ms);
