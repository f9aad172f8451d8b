#include "replication/replica/replicate/apply_queue.h"

void apply_queue_send_snapshot(struct apply_queue *apply_queue, struct core *core,
                               struct snapshot_reader *snapshot)
{
    apply_queue->index = snapshot_reader_header(snapshot)->index;
    mail_post(&core->outbox, MAIL_LOAD)->snapshot = snapshot;
}

void apply_queue_turn(struct apply_queue *apply_queue, struct core *core)
{
    uint64_t commit_index = core->journal.log.commit_index;
    while (apply_queue->index < commit_index &&
           apply_queue->unconsumed_weight < APPLY_QUEUE_BYTES) {
        struct entry *entry =
            journal_read(&core->journal, &apply_queue->cursor, apply_queue->index + 1);
        if (entry == NULL)
            return;
        struct mail *mail = mail_post(&core->outbox, MAIL_COMMITTED);
        mail->entry = entry_retain(entry);
        mail->number = commit_index;
        apply_queue->index++;
        apply_queue->unconsumed_weight += entry_weight(entry);
    }
}
