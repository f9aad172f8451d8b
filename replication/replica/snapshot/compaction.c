#include "replication/replica/snapshot/compaction.h"

#include <sys/param.h>

#include "proto/base/memory.h"

enum {
    /* A peer that needs more log than this is better served by a newer snapshot. */
    HOLD_MIN_BYTES = 64 << 20,
    HOLD_SNAPSHOT_SIZES = 2,
};

static uint64_t index_reached_by(const struct compaction *compaction, int peer)
{
    const struct core *core = compaction->core;
    uint64_t reported = compaction->peers->from[peer].committed_index;
    if (!core_is_leader(core))
        return reported;
    return MAX(reported, MAX(consensus_match_index(core->consensus, peer),
                             snapshot_sender_index(compaction->sender, core, peer)));
}

/* Without the log that follows the snapshot it was sent, a peer would need the next snapshot as
 * soon as it had installed that one, and might never catch up.
 *
 * A follower keeps the log too, since it may lead at any moment. A peer that was a few entries
 * behind would otherwise need a whole snapshot, which passes over its clients' open writes. */
static uint64_t first_index_to_keep(struct compaction *compaction, int peer)
{
    const struct core *core = compaction->core;
    const struct log *log = &core->journal.log;
    uint64_t snapshot_index = compaction->adoption.position.index;
    uint64_t reached = index_reached_by(compaction, peer);
    struct log_hold *hold = &compaction->holds[peer];

    if (!links_is_up(core->links, peer, LANE_RAFT) || reached >= snapshot_index ||
        log_term_at(log, reached) == 0 ||
        reached < disk_space_first_to_keep(&compaction->peers->space, core)) {
        *hold = (struct log_hold){0};
        return snapshot_index + 1;
    }
    if (reached >= hold->until_index)
        *hold = (struct log_hold){snapshot_index, log->appended_bytes};
    uint64_t limit = MAX(HOLD_MIN_BYTES, HOLD_SNAPSHOT_SIZES * compaction->snapshot_size);
    return log->appended_bytes - hold->since_bytes <= limit ? reached : snapshot_index + 1;
}

static void on_adopted(struct adoption *adoption)
{
    struct compaction *compaction = CONTAINER_OF(adoption, struct compaction, adoption);
    struct core *core = compaction->core;
    /* The snapshot's own entry stays, so that its term is still known under the next snapshot. */
    uint64_t first_index = adoption->position.index;
    FOR_EACH_PEER (core, peer)
        first_index = MIN(first_index, first_index_to_keep(compaction, peer));
    consensus_compact(core->consensus, adoption->position, first_index);
    mail_post(&core->outbox, MAIL_SNAPSHOT_STORED)->position = adoption->position;
}

void compaction_init(struct compaction *compaction, struct core *core,
                     const struct snapshot_sender *sender, const struct peer_statuses *peers)
{
    *compaction = (struct compaction){
        .core = core,
        .sender = sender,
        .peers = peers,
        .adoption = {.name = SNAPSHOT_TAKEN_FILE, .done = on_adopted},
    };
}

void compaction_take_snapshot(struct compaction *compaction, struct log_position position,
                              uint64_t size)
{
    compaction->waiting = true;
    compaction->adoption.position = position;
    compaction->snapshot_size = size;
}

void compaction_turn(struct compaction *compaction)
{
    struct core *core = compaction->core;
    const struct log *log = &core->journal.log;
    uint64_t index = compaction->adoption.position.index;
    if (!compaction->waiting || !journal_can_adopt(&core->journal))
        return;
    if (index <= log->snapshot.index) /* an install has overtaken it */
        mail_post(&core->outbox, MAIL_SNAPSHOT_STORED)->position = log->snapshot;
    else if (index <= log->durable_index) /* the applier can be ahead of the disk */
        journal_adopt(&core->journal, &compaction->adoption);
    else
        return;
    compaction->waiting = false;
}
