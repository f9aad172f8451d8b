#include "replication/replica/pulses.h"

#include <sys/param.h>

enum {
    ROUND_TRIP_PERIOD_MS = 2000,
    ROUND_TRIP_MAX_MS = 1000,
};

/* It would neither hand the leadership straight on nor lose it. */
static bool is_fit_to_lead(const struct pulses *pulses, const struct core *core)
{
    const struct identity *identity = &core->identity;
    return !journal_disk_is_full(&core->journal) && !consensus_is_leaving(core->consensus) &&
           core_has_majority(core, pulses_writers(pulses, core)) &&
           (identity->leader_zone[0] == '\0' || identity_is_in_leader_zone(identity, SELF));
}

static void send_pulse(const struct pulses *pulses, struct core *core, int peer)
{
    const struct pulse_source *source = &pulses->from[peer];
    int leader = consensus_leader(core->consensus);
    struct standings_message room;
    Wire__Pulse pulse = WIRE__PULSE__INIT;
    pulse.wall_ms = core->host->wall_ms(core->host);
    pulse.sent_ms = core->host->monotonic_ms(core->host);
    if (source->sent_ms != 0)
        pulse.echo_ms = source->sent_ms + (pulse.sent_ms - source->heard_ms);
    pulse.term = core_term(core);
    pulse.leader_id = leader == NO_PEER ? 0 : core_member(core, leader)->id;
    pulse.committed_index = MIN(core->journal.log.commit_index, core->journal.log.durable_index);
    pulse.disk_full = journal_disk_is_full(&core->journal);
    pulse.memory_limit = pulses->memory.limit_bytes;
    pulse.fit_to_lead = is_fit_to_lead(pulses, core);
    if (leader == SELF) {
        pulse.out_of_space = pulses_out_of_space(pulses, core);
        pulse.acknowledged_index = consensus_match_index(core->consensus, peer);
        standings_tell(&pulses->standings, core, &pulse, &room);
    }
    core_send(core, peer, &pulse.base);
}

void pulses_greet(struct pulses *pulses, struct core *core, int peer)
{
    pulses->from[peer].sent_ms = 0;
    send_pulse(pulses, core, peer);
}

static uint64_t round_trip_ms(const struct pulse_source *source)
{
    return MIN(source->round_trips_ms[0], source->round_trips_ms[1]);
}

/* Those who are still joining count, since they are about to vote. */
static uint64_t longest_round_trip_ms(const struct pulses *pulses, const struct core *core)
{
    uint64_t longest_ms = 0;
    FOR_EACH_PEER (core, peer) {
        if (core_member(core, peer)->role != MEMBER_REPLICA)
            longest_ms = MAX(longest_ms, round_trip_ms(&pulses->from[peer]));
    }
    return longest_ms;
}

bool pulses_turn(struct pulses *pulses, struct core *core)
{
    if (core->identity.known == peer_bit(SELF) ||
        !alarm_repeat(&core->alarm, &pulses->next_ms, HEARTBEAT_MS))
        return false;
    consensus_set_round_trip(core->consensus, longest_round_trip_ms(pulses, core));
    if (core_is_leader(core))
        standings_judge(&pulses->standings, core);
    FOR_EACH_PEER (core, peer)
        send_pulse(pulses, core, peer);
    return true;
}

static void note_round_trip(struct pulse_source *source, uint64_t sample_ms)
{
    sample_ms = MIN(sample_ms, ROUND_TRIP_MAX_MS);
    if (source->heard_ms < source->period_end_ms) {
        source->round_trips_ms[0] = MIN(source->round_trips_ms[0], sample_ms);
        return;
    }
    source->round_trips_ms[1] = source->period_end_ms == 0 ? sample_ms : source->round_trips_ms[0];
    source->round_trips_ms[0] = sample_ms;
    source->period_end_ms = source->heard_ms + ROUND_TRIP_PERIOD_MS;
}

void pulses_take(struct pulses *pulses, struct core *core, int peer, const Wire__Pulse *pulse)
{
    struct pulse_source *source = &pulses->from[peer];
    uint64_t now_ms = core->host->monotonic_ms(core->host);
    source->has_clock = pulse->wall_ms >= 0 && pulse->wall_ms < INT64_MAX / 2;
    if (source->has_clock)
        source->wall_minus_monotonic_ms = pulse->wall_ms - (int64_t)now_ms;
    source->committed_index = pulse->committed_index;
    source->memory_limit = MIN(pulse->memory_limit, INT64_MAX);
    source->sent_ms = pulse->sent_ms;
    source->heard_ms = now_ms;
    if (pulse->echo_ms != 0)
        note_round_trip(source, now_ms - MIN(pulse->echo_ms, now_ms));

    pulses->full_disks = peer_set_with(pulses->full_disks, peer, pulse->disk_full);
    pulses->out_of_space = peer_set_with(pulses->out_of_space, peer, pulse->out_of_space);
    pulses->fit_to_lead = peer_set_with(pulses->fit_to_lead, peer, pulse->fit_to_lead);
    if (pulse->term == core_term(core) && pulse->leader_id == identity_self(&core->identity)->id)
        consensus_follower_is_listening(core->consensus, peer);
    if (peer == consensus_leader(core->consensus))
        standings_take(&pulses->standings, core, pulse);
}

int64_t pulses_cluster_time_ms(const struct pulses *pulses, const struct core *core)
{
    int64_t sorted[MEMBERS_MAX + 1] = {core->host->wall_ms(core->host)};
    int64_t monotonic_ms = (int64_t)core->host->monotonic_ms(core->host);
    int count = 1;
    FOR_EACH_IN (core_voters(core), peer) {
        if (!pulses->from[peer].has_clock)
            continue;
        int64_t time_ms = monotonic_ms + pulses->from[peer].wall_minus_monotonic_ms;
        int place = count++;
        for (; place > 0 && sorted[place - 1] > time_ms; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = time_ms;
    }
    return sorted[(count - 1) / 2];
}

uint64_t pulses_memory_limit(const struct pulses *pulses, const struct core *core)
{
    uint64_t least = 0;
    FOR_EACH_IN (core_voters(core) & (core_linked_peers(core) | peer_bit(SELF)), peer) {
        uint64_t limit =
            peer == SELF ? pulses->memory.limit_bytes : pulses->from[peer].memory_limit;
        if (limit != 0 && (least == 0 || limit < least))
            least = limit;
    }
    return least;
}

struct memory_stamp pulses_memory_stamp(const struct pulses *pulses, const struct core *core)
{
    struct memory_use use = pulses->memory;
    use.limit_bytes = use.used_bytes != 0 ? pulses_memory_limit(pulses, core) : 0; /* if known */
    return memory_stamp_for(use);
}

peer_set pulses_writers(const struct pulses *pulses, const struct core *core)
{
    return peer_set_with(core_linked_peers(core) & ~pulses->full_disks, SELF,
                         !journal_disk_is_full(&core->journal));
}

bool pulses_out_of_space(const struct pulses *pulses, const struct core *core)
{
    bool is_full_here = journal_disk_is_full(&core->journal);
    if (is_full_here && log_is_congested(&core->journal.log))
        return true;
    int leader = consensus_leader(core->consensus);
    if (leader != SELF)
        return leader != NO_PEER && peer_set_has(pulses->out_of_space, leader);
    return (is_full_here || (pulses->full_disks & core_voters(core)) != 0) &&
           !core_has_majority(core, pulses_writers(pulses, core));
}
