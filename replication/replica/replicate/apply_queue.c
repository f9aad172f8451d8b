#include "replication/replica/replicate/apply_queue.h"

#include <sys/param.h>

/* False if this node does not support it. The node then stops, once the version is on disk. */
static bool note_version(struct apply_queue *apply_queue, struct core *core, uint32_t version)
{
    apply_queue->cluster_version = MAX(apply_queue->cluster_version, version);
    if (version > core->identity.cluster_version) {
        host_log(core->host, LOG_INFO, "the cluster is now at version %u", version);
        core->journal.state.cluster_version = core->identity.cluster_version = version;
        journal_state_changed(&core->journal);
    }
    return version <= core->identity.support.max;
}

void apply_queue_send_snapshot(struct apply_queue *apply_queue, struct core *core,
                               struct snapshot_reader *snapshot)
{
    apply_queue->index = snapshot_reader_header(snapshot)->index;
    note_version(apply_queue, core, snapshot_reader_header(snapshot)->version);
    mail_post(&core->outbox, MAIL_LOAD)->snapshot = snapshot;
}

void apply_queue_turn(struct apply_queue *apply_queue, struct core *core, uint64_t last_index)
{
    uint64_t commit_index = core->journal.log.commit_index;
    while (apply_queue->index < MIN(commit_index, last_index) &&
           apply_queue->unconsumed_weight < APPLY_QUEUE_BYTES) {
        struct entry *entry =
            journal_read(&core->journal, &apply_queue->cursor, apply_queue->index + 1);
        if (entry == NULL || !note_version(apply_queue, core, cluster_version_raised_by(entry)))
            return;
        struct mail *mail = mail_post(&core->outbox, MAIL_COMMITTED);
        mail->entry = entry_retain(entry);
        mail->number = commit_index;
        apply_queue->index++;
        apply_queue->unconsumed_weight += entry_weight(entry);
    }
}
