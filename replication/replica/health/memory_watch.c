#include "replication/replica/health/memory_watch.h"

#include <sys/param.h>

static bool shares_use(const struct core *core)
{
    return core->identity.cluster_version >= 2;
}

static peer_set voters_within_reach(const struct core *core)
{
    return core_voters(core) & (core_linked_peers(core) | peer_bit(SELF));
}

void memory_watch_take_own(struct memory_watch *watch, const struct core *core,
                           const struct memory_report *report)
{
    watch->from[SELF] = *report;
    watch->own_report_ms = core->alarm.now_ms;
}

void memory_watch_to_wire(const struct memory_watch *watch, const struct core *core,
                          Wire__PeerStatus *status)
{
    const struct memory_report *own = &watch->from[SELF];
    status->memory_limit = own->use.limit_bytes;
    if (!shares_use(core))
        return;
    status->memory_used = own->use.used_bytes;
    status->memory_charged = own->use.charged_bytes;
    status->memory_index = own->applied.index;
    status->memory_term = own->applied.term;
}

void memory_watch_from_wire(struct memory_watch *watch, int peer, const Wire__PeerStatus *status)
{
    watch->from[peer] = (struct memory_report){
        {MIN(status->memory_limit, INT64_MAX), status->memory_used, status->memory_charged},
        {status->memory_index, status->memory_term},
    };
}

uint64_t memory_watch_limit_to_forward(const struct memory_watch *watch, const struct core *core)
{
    return shares_use(core) ? watch->from[SELF].use.limit_bytes : 0;
}

static uint64_t stricter(uint64_t limit, uint64_t other)
{
    return limit == 0 || other == 0 ? MAX(limit, other) : MIN(limit, other);
}

uint64_t memory_watch_limit(const struct memory_watch *watch, const struct core *core)
{
    uint64_t least = 0;
    FOR_EACH_IN (voters_within_reach(core), peer)
        least = stricter(least, watch->from[peer].use.limit_bytes);
    return least;
}

static bool is_usable(const struct memory_watch *watch, const struct memory_report *report)
{
    return report->use.used_bytes != 0 &&
           !log_position_before(report->applied, watch->first_usable);
}

/* The freshest, or NULL. Nodes differ a little in what they use, so the leader keeps to its own
 * while that keeps up. A cluster at its limit would otherwise refuse and admit by turns. */
static const struct memory_report *best_report(const struct memory_watch *watch,
                                               const struct core *core, uint64_t limit_bytes)
{
    const struct memory_report *own = &watch->from[SELF];
    const struct memory_report *best = is_usable(watch, own) ? own : NULL;
    FOR_EACH_IN (voters_within_reach(core), peer) {
        const struct memory_report *report = &watch->from[peer];
        if (is_usable(watch, report) &&
            (best == NULL || report->applied.index > best->applied.index))
            best = report;
    }
    bool keeps_up =
        is_usable(watch, own) && core->alarm.now_ms < watch->own_report_ms + 2 * MEMORY_REPORT_MS &&
        best->use.charged_bytes - own->use.charged_bytes <= limit_bytes / MEMORY_STEP_DIVISOR;
    return keeps_up ? own : best;
}

bool memory_watch_stamp(const struct memory_watch *watch, const struct core *core,
                        uint64_t origin_limit, struct memory_stamp *stamp)
{
    *stamp = (struct memory_stamp){0};
    uint64_t limit_bytes = stricter(memory_watch_limit(watch, core), MIN(origin_limit, INT64_MAX));
    if (limit_bytes == 0)
        return watch->own_report_ms != 0;
    const struct memory_report *report = best_report(watch, core, limit_bytes);
    if (report == NULL)
        return false;
    *stamp = memory_stamp_for(
        (struct memory_use){limit_bytes, report->use.used_bytes, report->use.charged_bytes});
    return true;
}
