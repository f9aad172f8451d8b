#include "replication/replica/health/peer_status.h"

#include <sys/param.h>

enum {
    ROUND_TRIP_PERIOD_MS = 2000,
    ROUND_TRIP_MAX_MS = 1000,
};

/* Whether this node, if elected, could keep the leadership: it would neither have to transfer it at
 * once nor lack a majority. */
static bool is_fit_to_lead(const struct peer_statuses *peers, const struct core *core)
{
    const struct identity *identity = &core->identity;
    return !journal_disk_is_full(&core->journal) && !consensus_is_leaving(core->consensus) &&
           peers->health.of[SELF].stall == STALL_NONE &&
           core_has_majority(core, peer_status_writers(peers, core)) &&
           (identity->leader_zone[0] == '\0' || identity_is_in_leader_zone(identity, SELF));
}

static void send_status(const struct peer_statuses *peers, struct core *core, int peer)
{
    const struct peer_status *last = &peers->from[peer];
    int leader = consensus_leader(core->consensus);
    struct member_health_message room;
    Wire__PeerStatus status = WIRE__PEER_STATUS__INIT;
    status.sent_ms = core->host->monotonic_ms(core->host);
    cluster_clock_to_wire(&peers->clock, core, &status);
    if (last->sent_ms != 0)
        status.echo_ms = last->sent_ms + (status.sent_ms - last->heard_ms);
    status.term = core->journal.durable_state.term; /* peers may hold this node to it */
    status.leader_id = leader == NO_PEER ? 0 : core_member(core, leader)->id;
    status.committed_index = MIN(core->journal.log.commit_index, core->journal.log.durable_index);
    status.disk_full = journal_disk_is_full(&core->journal);
    status.disk_room = peers->space.room;
    status.is_taking_snapshot = peers->space.report.is_taking_snapshot;
    memory_watch_to_wire(&peers->memory, core, &status);
    status.fit_to_lead = is_fit_to_lead(peers, core);
    Wire__Delays delays = WIRE__DELAYS__INIT;
    delays.disk_ms = MIN(peers->from[SELF].delays_ms[PART_DISK], UINT32_MAX);
    delays.machine_ms = MIN(peers->from[SELF].delays_ms[PART_MACHINE], UINT32_MAX);
    delays.process_ms = MIN(peers->from[SELF].delays_ms[PART_PROCESS], UINT32_MAX);
    delays.stall = peers->health.of[SELF].stall;
    status.delays = &delays;
    if (leader == SELF) {
        status.out_of_space = peer_status_out_of_space(peers, core);
        status.acknowledged_index = consensus_match_index(core->consensus, peer);
        member_health_to_wire(&peers->health, core, &status, &room);
    }
    core_send(core, peer, &status.base);
}

void peer_status_link_made(struct peer_statuses *peers, struct core *core, int peer)
{
    peers->from[peer].sent_ms = 0;
    peers->memory.from[peer] = (struct memory_report){0}; /* it may have a new limit by now */
    send_status(peers, core, peer);
}

uint64_t peer_status_round_trip_ms(const struct peer_status *last)
{
    return MIN(last->round_trips_ms[0], last->round_trips_ms[1]);
}

/* Those who are still joining count, since they are about to vote. */
static uint64_t longest_round_trip_ms(const struct peer_statuses *peers, const struct core *core)
{
    uint64_t longest_ms = 0;
    FOR_EACH_PEER (core, peer) {
        if (core_member(core, peer)->role != MEMBER_REPLICA)
            longest_ms = MAX(longest_ms, peer_status_round_trip_ms(&peers->from[peer]));
    }
    return longest_ms;
}

bool peer_status_turn(struct peer_statuses *peers, struct core *core)
{
    if (core->identity.known == peer_bit(SELF) ||
        !alarm_repeat(&core->alarm, &peers->next_ms, HEARTBEAT_MS))
        return false;
    consensus_set_round_trip(core->consensus, longest_round_trip_ms(peers, core));
    if (core_is_leader(core))
        member_health_assess(&peers->health, core);
    FOR_EACH_PEER (core, peer)
        send_status(peers, core, peer);
    return true;
}

static void note_round_trip(struct peer_status *last, uint64_t sample_ms)
{
    sample_ms = MIN(sample_ms, ROUND_TRIP_MAX_MS);
    if (last->heard_ms < last->period_end_ms) {
        last->round_trips_ms[0] = MIN(last->round_trips_ms[0], sample_ms);
        return;
    }
    last->round_trips_ms[1] = last->period_end_ms == 0 ? sample_ms : last->round_trips_ms[0];
    last->round_trips_ms[0] = sample_ms;
    last->period_end_ms = last->heard_ms + ROUND_TRIP_PERIOD_MS;
}

static void take_delays(struct peer_statuses *peers, int peer, const Wire__Delays *delays)
{
    peers->from[peer].tells_delays = delays != NULL;
    peers->health.of[peer].stall = delays != NULL ? MIN(delays->stall, STALL_PROCESS) : STALL_NONE;
    if (delays != NULL) {
        peers->from[peer].delays_ms[PART_DISK] = delays->disk_ms;
        peers->from[peer].delays_ms[PART_MACHINE] = delays->machine_ms;
        peers->from[peer].delays_ms[PART_PROCESS] = delays->process_ms;
    }
}

void peer_status_take(struct peer_statuses *peers, struct core *core, int peer,
                      const Wire__PeerStatus *status)
{
    struct peer_status *last = &peers->from[peer];
    uint64_t now_ms = core->host->monotonic_ms(core->host);
    peers->highest_term = MAX(peers->highest_term, status->term);
    last->committed_index = status->committed_index;
    memory_watch_from_wire(&peers->memory, peer, status);
    last->sent_ms = status->sent_ms;
    last->heard_ms = now_ms;
    uint64_t sample_ms = status->echo_ms != 0 ? now_ms - MIN(status->echo_ms, now_ms) : 0;
    if (status->echo_ms != 0)
        note_round_trip(last, sample_ms);
    cluster_clock_from_wire(&peers->clock, core, peer, status,
                            sample_ms - MIN(sample_ms, peer_status_round_trip_ms(last)));

    take_delays(peers, peer, status->delays);
    last->room = MIN(status->disk_room, ROOM_TO_REMOVE);
    peers->full_disks = peer_set_with(peers->full_disks, peer, status->disk_full);
    peers->out_of_space = peer_set_with(peers->out_of_space, peer, status->out_of_space);
    peers->fit_to_lead = peer_set_with(peers->fit_to_lead, peer, status->fit_to_lead);
    peers->taking_snapshots =
        peer_set_with(peers->taking_snapshots, peer, status->is_taking_snapshot);
    consensus_peer_is_up(core->consensus, peer);
    if (status->term == core_term(core) && status->leader_id == identity_self(&core->identity)->id)
        consensus_follower_is_listening(core->consensus, peer);
    if (peer == consensus_leader(core->consensus))
        member_health_from_wire(&peers->health, core, status);
}

void peer_status_take_memory(struct peer_statuses *peers, const struct core *core,
                             const struct memory_report *report)
{
    if (report->use.limit_bytes != peers->memory.from[SELF].use.limit_bytes)
        peers->next_ms = 0;
    memory_watch_take_own(&peers->memory, core, report);
}

peer_set peer_status_heard(const struct peer_statuses *peers, const struct core *core)
{
    /* What came while this process stood still may not have been read yet. */
    uint64_t patience_ms =
        consensus_election_timeout_ms(core->consensus) + peers->from[SELF].delays_ms[PART_PROCESS];
    peer_set heard = peer_bit(SELF);
    FOR_EACH_IN (core_linked_peers(core), peer) {
        if (core->alarm.now_ms - peers->from[peer].heard_ms <= patience_ms)
            heard |= peer_bit(peer);
    }
    return heard;
}

peer_set peer_status_writers(const struct peer_statuses *peers, const struct core *core)
{
    return peer_set_with(core_linked_peers(core) & ~peers->full_disks, SELF,
                         !journal_disk_is_full(&core->journal));
}

bool peer_status_out_of_space(const struct peer_statuses *peers, const struct core *core)
{
    bool is_full_here = journal_disk_is_full(&core->journal);
    if (is_full_here && log_is_congested(&core->journal.log))
        return true;
    int leader = consensus_leader(core->consensus);
    if (leader != SELF)
        return leader != NO_PEER && peer_set_has(peers->out_of_space, leader);
    return (is_full_here || (peers->full_disks & core_voters(core)) != 0) &&
           !core_has_majority(core, peer_status_writers(peers, core));
}

enum disk_room peer_status_room(const struct peer_statuses *peers, const struct core *core)
{
    peer_set within_reach = core_linked_peers(core) | peer_bit(SELF);
    peer_set have_room = 0;
    for (enum disk_room room = ROOM_TO_GROW; room <= ROOM_TO_REMOVE; room++) {
        FOR_EACH_IN (within_reach, peer) {
            if ((peer == SELF ? peers->space.room : peers->from[peer].room) == room)
                have_room |= peer_bit(peer);
        }
        if (core_has_majority(core, have_room))
            return room;
    }
    return ROOM_TO_GROW;
}

void peer_status_send_soon(struct peer_statuses *peers, struct core *core)
{
    peers->next_ms = 0;
    alarm_set(&core->alarm, core->alarm.now_ms);
}
