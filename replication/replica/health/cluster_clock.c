#include "replication/replica/health/cluster_clock.h"

#include <sys/param.h>

enum {
    READING_MAX_AGE_MS = 1000
};

/* Far enough from overflow to be counted in microseconds. */
static const int64_t TIME_MAX_MS = INT64_C(1) << 52;

/* What the voters' wall clocks say, as offsets. If all of an odd number are heard, the three are
 * equal. With fewer, one wrong clock can widen the bounds, but cannot move both. */
struct poll {
    int64_t median_ms; /* of two, the earlier: expiry is better late than early */
    bool has_majority;
    bool has_all;
    int64_t earliest_ms; /* a majority are at least here */
    int64_t latest_ms;   /* a majority are at most here */
};

static struct poll poll_voters(const struct cluster_clock *clock, const struct core *core,
                               uint64_t heard_since_ms)
{
    int64_t sorted[PEERS_MAX] = {clock->walls[SELF].offset_ms};
    int count = 0;
    int voters = 0;
    FOR_EACH_IN (core_voters(core), peer) {
        const struct wall_reading *wall = &clock->walls[peer];
        voters++;
        if (!wall->is_known || wall->heard_ms < heard_since_ms)
            continue;
        int place = count++;
        for (; place > 0 && sorted[place - 1] > wall->offset_ms; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = wall->offset_ms;
    }
    int majority = voters / 2 + 1;
    struct poll poll = {.median_ms = sorted[(count - 1) / 2],
                        .has_majority = count >= majority,
                        .has_all = count == voters};
    if (poll.has_majority) {
        poll.earliest_ms = sorted[count - majority];
        poll.latest_ms = sorted[majority - 1];
    }
    return poll;
}

static bool agree(int64_t a_ms, int64_t b_ms)
{
    return llabs(a_ms - b_ms) <= CLOCK_TOLERANCE_MS;
}

/* Whether the wall clocks have been at this offset for the whole holdover. Another step starts it
 * again, or a short one could slip in at the end of a lasting one. */
static bool has_lasted(struct cluster_clock *clock, int64_t offset_ms, uint64_t now_ms)
{
    if (!clock->is_waiting || !agree(offset_ms, clock->awaited_offset_ms))
        clock->accept_ms = now_ms + CLOCK_HOLDOVER_MS;
    clock->is_waiting = true;
    clock->awaited_offset_ms = offset_ms;
    return now_ms >= clock->accept_ms;
}

/* While the voters that are up disagree, the next to come up may show which of them is wrong. */
static void start(struct cluster_clock *clock, const struct core *core, uint64_t now_ms)
{
    struct poll poll = poll_voters(clock, core, 0);
    clock->time.offset_ms = poll.median_ms;
    clock->is_set = poll.has_majority && (poll.has_all || agree(poll.earliest_ms, poll.latest_ms) ||
                                          has_lasted(clock, poll.median_ms, now_ms));
    clock->is_waiting &= !clock->is_set;
}

static void follow(struct cluster_clock *clock, const struct core *core, struct poll poll,
                   uint64_t now_ms)
{
    int64_t offset_ms = MIN(MAX(clock->time.offset_ms, poll.earliest_ms), poll.latest_ms);
    if (!agree(offset_ms, clock->time.offset_ms)) {
        double step_s = (double)(offset_ms - clock->time.offset_ms) / 1000;
        if (!clock->is_waiting && core_is_leader(core))
            host_log(core->host, LOG_WARNING,
                     "the voters' clocks have stepped by %+.1f s; ignoring that unless it lasts "
                     "for a minute",
                     step_s);
        if (!has_lasted(clock, offset_ms, now_ms) || !core_is_leader(core))
            return;
        host_log(core->host, LOG_WARNING,
                 "the step of the voters' clocks by %+.1f s has lasted for a minute; accepting it",
                 step_s);
    }
    clock->time.offset_ms = offset_ms;
    clock->is_waiting = false;
}

static void update(struct cluster_clock *clock, const struct core *core)
{
    uint64_t now_ms = core->host->monotonic_ms(core->host);
    clock->walls[SELF] =
        (struct wall_reading){true, host_wall_ms(core->host) - (int64_t)now_ms, now_ms};
    struct poll poll = poll_voters(clock, core, now_ms - MIN(now_ms, READING_MAX_AGE_MS));
    if (!clock->is_set)
        start(clock, core, now_ms);
    else if (poll.has_majority)
        follow(clock, core, poll, now_ms);
    else
        clock->is_waiting = false; /* the step may be undone unheard */
    clock->has_majority_behind =
        poll.has_majority && poll.latest_ms <= clock->time.offset_ms + CLOCK_TOLERANCE_MS;
    clock->stale_ms = clock->is_set ? now_ms + 1 : 0;
}

/* A millisecond may have dozens of turns, in which the clocks would all say the same. */
static void keep_up(struct cluster_clock *clock, const struct core *core, uint64_t now_ms)
{
    if (now_ms >= clock->stale_ms)
        update(clock, core);
    clock->time.is_confirmed =
        clock->has_majority_behind && core->identity.cluster_version >= REWIND_CLUSTER_VERSION;
}

void cluster_clock_turn(struct cluster_clock *clock, struct core *core)
{
    keep_up(clock, core, core->alarm.now_ms);
}

struct time_stamp cluster_clock_stamp(struct cluster_clock *clock, struct core *core)
{
    uint64_t now_ms = core->host->monotonic_ms(core->host);
    keep_up(clock, core, now_ms);
    return cluster_time_at(clock->time, now_ms);
}

void cluster_clock_to_wire(const struct cluster_clock *clock, const struct core *core,
                           Wire__PeerStatus *status)
{
    status->wall_ms = host_wall_ms(core->host);
    if (clock->is_set)
        status->cluster_time_ms = cluster_time_at(clock->time, status->sent_ms).time_ms;
}

static bool is_time(int64_t time_ms)
{
    return time_ms > 0 && time_ms < TIME_MAX_MS;
}

void cluster_clock_from_wire(struct cluster_clock *clock, const struct core *core, int peer,
                             const Wire__PeerStatus *status, uint64_t delay_ms)
{
    /* A late reading looks like a clock that is behind, and the next one like a step. */
    if (clock->is_set && delay_ms > CLOCK_TOLERANCE_MS / 2)
        return;
    uint64_t now_ms = core->host->monotonic_ms(core->host);
    clock->stale_ms = 0;
    if (is_time(status->wall_ms))
        clock->walls[peer] = (struct wall_reading){true, status->wall_ms - (int64_t)now_ms, now_ms};
    if (!is_time(status->cluster_time_ms))
        return;

    int64_t offset_ms = status->cluster_time_ms - (int64_t)now_ms;
    bool leads =
        status->leader_id == core_member(core, peer)->id && status->term >= core_term(core);
    if (!clock->is_set || (leads && !agree(offset_ms, clock->time.offset_ms))) {
        clock->time.offset_ms = offset_ms;
        clock->is_set = true;
    }
}
