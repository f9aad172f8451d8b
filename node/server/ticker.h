/* Keys expire by log time, which only moves with the log. So when one falls due, or log time must
 * be rewound, and nobody writes, the leader proposes nothing, for the sake of the entry's stamp. */
#pragma once

#include "node/clients/instance.h"

/* All zeros is a new one. */
struct ticker {
    struct write_request write;
    uint64_t advanced_ms; /* when log time was last seen or asked to move, by the monotonic clock */
    int64_t seen_time_ms;
    uint64_t proposed_ms;
    unsigned open_count; /* of proposals, which share the one request */
};

void ticker_turn(struct ticker *ticker, struct instance *instance);
