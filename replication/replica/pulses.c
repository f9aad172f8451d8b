#include "replication/replica/pulses.h"

#include <sys/param.h>

void pulses_send(const struct pulses *pulses, struct core *core, int peer)
{
    int leader = consensus_leader(core->consensus);
    Wire__Pulse pulse = WIRE__PULSE__INIT;
    pulse.wall_ms = core->host->wall_ms(core->host);
    pulse.term = core_term(core);
    pulse.leader_id = leader == NO_PEER ? 0 : core_member(core, leader)->id;
    pulse.disk_full = journal_disk_is_full(&core->journal);
    pulse.out_of_space = core_is_leader(core) && pulses_out_of_space(pulses, core);
    pulse.committed_index = MIN(core->journal.log.commit_index, core->journal.log.durable_index);
    core_send(core, peer, &pulse.base);
}

void pulses_turn(struct pulses *pulses, struct core *core)
{
    if (core->identity.membership.count == 1 ||
        !alarm_repeat(&core->alarm, &pulses->next_ms, HEARTBEAT_MS))
        return;
    FOR_EACH_PEER (core, peer)
        pulses_send(pulses, core, peer);
}

void pulses_take(struct pulses *pulses, struct core *core, int peer, const Wire__Pulse *pulse)
{
    pulses->clocks[peer].known = pulse->wall_ms >= 0 && pulse->wall_ms < INT64_MAX / 2;
    if (pulses->clocks[peer].known)
        pulses->clocks[peer].wall_minus_monotonic_ms =
            pulse->wall_ms - (int64_t)core->host->monotonic_ms(core->host);
    pulses->committed_indexes[peer] = pulse->committed_index;
    pulses->full_disks = peer_set_with(pulses->full_disks, peer, pulse->disk_full);
    pulses->out_of_space = peer_set_with(pulses->out_of_space, peer, pulse->out_of_space);
    if (pulse->term == core_term(core) && pulse->leader_id == identity_self(&core->identity)->id)
        consensus_follower_is_listening(core->consensus, peer);
}

int64_t pulses_cluster_time_ms(const struct pulses *pulses, const struct core *core)
{
    int64_t sorted[MEMBERS_MAX] = {core->host->wall_ms(core->host)};
    int64_t monotonic_ms = (int64_t)core->host->monotonic_ms(core->host);
    int count = 1;
    FOR_EACH_PEER (core, peer) {
        if (!core_member(core, peer)->voter || !pulses->clocks[peer].known)
            continue;
        int64_t time_ms = monotonic_ms + pulses->clocks[peer].wall_minus_monotonic_ms;
        int place = count++;
        for (; place > 0 && sorted[place - 1] > time_ms; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = time_ms;
    }
    return sorted[(count - 1) / 2];
}

peer_set pulses_writers(const struct pulses *pulses, const struct core *core)
{
    return peer_set_with(core_linked_peers(core) & ~pulses->full_disks, core->identity.self,
                         !journal_disk_is_full(&core->journal));
}

bool pulses_out_of_space(const struct pulses *pulses, const struct core *core)
{
    bool is_full_here = journal_disk_is_full(&core->journal);
    if (is_full_here && log_is_congested(&core->journal.log))
        return true;
    int leader = consensus_leader(core->consensus);
    if (leader != core->identity.self)
        return leader != NO_PEER && (pulses->out_of_space & peer_bit(leader)) != 0;
    return (is_full_here || (pulses->full_disks & core_voters(core)) != 0) &&
           !core_has_majority(core, pulses_writers(pulses, core));
}
