#include "replication/replica/health/slowness.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    /* Far slower is this many times as long, and this much on top. */
    SLOW_FACTOR = 8,
    SLOW_MARGIN_MS = 200,

    /* A stall begins after so much work that is far slower, and ends after so long without any. */
    STALL_AFTER_MS = 700,
    RECOVERY_MS = 1000,

    /* A write that takes this long is stuck, however the others are doing. */
    STUCK_DISK_MS = 5000,

    /* What is assumed of a release that does not tell, if its disk is ahead of this node's. */
    UNTOLD_DISK_MS = 50,

    /* The applier's report of an entry, and the sample after it, can each come this much later. */
    REPORT_DELAY_MS = DIGESTS_INTERVAL_MS + HEARTBEAT_MS,

    /* After a longer gap between samples, the whole process has stood still. */
    LONGEST_SAMPLE_MS = 250,
};

static const char *const part_names[] = {
    [STALL_DISK] = "disk", [STALL_MACHINE] = "state machine", [STALL_PROCESS] = "process"};

static const enum stalled_part stalls[] = {
    [PART_DISK] = STALL_DISK, [PART_MACHINE] = STALL_MACHINE, [PART_PROCESS] = STALL_PROCESS};

static uint64_t delay_ms(const struct stopwatch *stopwatch)
{
    return MAX(stopwatch->current_ms, stopwatch->last_ms);
}

static bool has_rested(const struct stopwatch *stopwatch, const struct core *core)
{
    return core->alarm.now_ms >= stopwatch->idle_ms + RECOVERY_MS;
}

/* Only a write can show that a disk has recovered. That matters if this node is stalled, and if its
 * last write is all that keeps a leader from being found out. It may get no other from that leader.
 */
static bool needs_new_timing(const struct stopwatch *disk, const struct core *core,
                             const struct peer_statuses *peers)
{
    int leader = consensus_leader(core->consensus);
    uint64_t leaders_ms = leader != NO_PEER ? peers->from[leader].delays_ms[PART_DISK] : 0;
    return disk->is_stalled || (leader != SELF && leaders_ms > disk->last_ms + SLOW_MARGIN_MS &&
                                leaders_ms <= SLOW_MARGIN_MS + SLOW_FACTOR * disk->last_ms);
}

static void time_disk(struct stopwatch *disk, struct core *core, const struct peer_statuses *peers)
{
    struct journal *journal = &core->journal;
    disk->is_running = journal->work.job.is_running;
    disk->current_ms = disk->is_running ? core->alarm.now_ms - journal->work.started_ms : 0;
    disk->last_ms = journal->last_write_ms;
    if (!disk->is_running && has_rested(disk, core) && needs_new_timing(disk, core, peers))
        journal_state_changed(journal);
}

static void time_machine(struct slowness *slowness, const struct core *core, uint64_t queued_index)
{
    struct stopwatch *machine = &slowness->of[PART_MACHINE];
    uint64_t waited_ms = core->alarm.now_ms - slowness->awaited_ms;
    if (slowness->applied_index < slowness->awaited_index) {
        machine->current_ms = waited_ms - MIN(waited_ms, REPORT_DELAY_MS);
        return;
    }
    if (machine->is_running || has_rested(machine, core))
        machine->last_ms = machine->current_ms;
    machine->current_ms = 0;
    machine->is_running = slowness->applied_index < queued_index;
    slowness->awaited_index = queued_index;
    slowness->awaited_ms = core->alarm.now_ms;
}

/* A pause shows as a missed sample. A leader whose pauses are about an election timeout long may
 * never be voted out, and adds one to every round trip. */
static void time_process(struct slowness *slowness, struct peer_statuses *peers, uint64_t now_ms)
{
    struct stopwatch *process = &slowness->of[PART_PROCESS];
    uint64_t gap_ms = now_ms - slowness->sampled_ms;
    process->is_running = slowness->sampled_ms != 0 && gap_ms >= 2 * (uint64_t)HEARTBEAT_MS;
    process->current_ms = process->is_running ? gap_ms : 0;
    peers->from[SELF].delays_ms[PART_PROCESS] = process->current_ms; /* for peer_status_heard() */
}

/* The other voters that are heard and can write. */
static peer_set others_at_work(const struct core *core, const struct peer_statuses *peers)
{
    return core_voters(core) & peer_status_writers(peers, core) & peer_status_heard(peers, core) &
           ~member_health_stalled(&peers->health, core) & ~peer_bit(SELF);
}

/* A peer's long work is remembered for as long again, which gives this node time to finish it too.
 * What was over before this node's own work began excuses nothing. */
static void note_peaks(struct stopwatch *stopwatch, const struct core *core,
                       const struct peer_statuses *peers, enum part part)
{
    FOR_EACH_PEER (core, peer) {
        struct peak *peak = &stopwatch->peaks[peer];
        uint64_t told_ms = peers->from[peer].delays_ms[part];
        if (stopwatch->current_ms <= SLOW_MARGIN_MS)
            peak->end_ms = 0;
        else if (told_ms > peak->told_ms)
            peak->end_ms = MAX(peak->end_ms, core->alarm.now_ms + told_ms);
        peak->told_ms = told_ms;
    }
}

static uint64_t peer_delay_ms(const struct peak *peak, uint64_t now_ms)
{
    return MAX(peak->told_ms, peak->end_ms - MIN(peak->end_ms, now_ms));
}

static bool is_far_slower(const struct stopwatch *stopwatch, const struct core *core,
                          const struct peer_statuses *peers, enum part part)
{
    uint64_t own_ms = delay_ms(stopwatch);
    peer_set faster = 0;
    FOR_EACH_IN (others_at_work(core, peers), peer) {
        const struct peer_status *status = &peers->from[peer];
        bool is_ahead =
            part == PART_DISK && status->committed_index > core->journal.log.durable_index;
        uint64_t its_ms = status->tells_delays
                              ? peer_delay_ms(&stopwatch->peaks[peer], core->alarm.now_ms)
                              : UNTOLD_DISK_MS;
        faster = peer_set_with(faster, peer,
                               (status->tells_delays || is_ahead) &&
                                   own_ms > SLOW_MARGIN_MS + SLOW_FACTOR * its_ms);
    }
    return core_has_majority(core, faster);
}

static void judge(struct stopwatch *stopwatch, struct core *core, const struct peer_statuses *peers,
                  enum part part, uint64_t elapsed_ms)
{
    bool is_behind = is_far_slower(stopwatch, core, peers, part);
    if (is_behind || (part == PART_DISK && stopwatch->current_ms >= STUCK_DISK_MS)) {
        stopwatch->slow_ms += stopwatch->is_running ? elapsed_ms : 0;
        stopwatch->well_ms = 0;
    } else {
        stopwatch->slow_ms = 0;
        stopwatch->well_ms += elapsed_ms;
    }

    if (!stopwatch->is_stalled && stopwatch->slow_ms >= STALL_AFTER_MS) {
        stopwatch->is_stalled = true;
        host_log(core->host, LOG_WARNING,
                 "this node's %s is stalled: it has taken %" PRIu64 " ms over its work%s",
                 part_names[stalls[part]], delay_ms(stopwatch),
                 is_behind ? ", far longer than a majority of the voters" : "");
    } else if (stopwatch->is_stalled && stopwatch->well_ms >= RECOVERY_MS) {
        stopwatch->is_stalled = false;
        host_log(core->host, LOG_INFO, "this node's %s is no longer stalled",
                 part_names[stalls[part]]);
    }
}

void slowness_turn(struct slowness *slowness, struct core *core, struct peer_statuses *peers,
                   uint64_t queued_index)
{
    uint64_t now_ms = core->alarm.now_ms;
    if (!alarm_due(&core->alarm, slowness->sampled_ms + HEARTBEAT_MS))
        return;
    uint64_t elapsed_ms = MIN(now_ms - slowness->sampled_ms, LONGEST_SAMPLE_MS);
    time_process(slowness, peers, now_ms);
    slowness->sampled_ms = now_ms;
    alarm_set(&core->alarm, now_ms + HEARTBEAT_MS);

    time_disk(&slowness->of[PART_DISK], core, peers);
    time_machine(slowness, core, queued_index);
    enum stalled_part stall = STALL_NONE;
    for (enum part part = 0; part < PART_COUNT; part++) {
        struct stopwatch *stopwatch = &slowness->of[part];
        if (stopwatch->is_running || core->journal.state_dirty)
            stopwatch->idle_ms = now_ms;
        note_peaks(stopwatch, core, peers, part);
        judge(stopwatch, core, peers, part, elapsed_ms);
        peers->from[SELF].delays_ms[part] = delay_ms(stopwatch);
        /* The others look slow when the whole process is. */
        if (stopwatch->is_stalled && (stall == STALL_NONE || part == PART_PROCESS))
            stall = stalls[part];
    }
    peers->health.of[SELF].stall = stall;
    consensus_campaign_last(core->consensus, stall != STALL_NONE);
}

void slowness_hand_over(struct core *core, const struct peer_statuses *peers,
                        struct leader_transfer *transfer)
{
    enum stalled_part stall = peers->health.of[SELF].stall;
    if (stall == STALL_NONE || !core_is_leader(core))
        return;
    peer_set others = others_at_work(core, peers) & member_health_heard(core);
    if (!core_has_majority(core, others))
        return;
    peer_set fit = others & peers->fit_to_lead & peers->health.keeping_up;
    if (leader_transfer_insist(transfer, core, fit != 0 ? fit : others))
        host_log(core->host, LOG_WARNING,
                 "handing the leadership over, since this node's %s is stalled", part_names[stall]);
}
