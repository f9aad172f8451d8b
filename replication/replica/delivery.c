#include "replication/replica/delivery.h"

void delivery_send_snapshot(struct delivery *delivery, struct core *core,
                            struct snapshot_reader *snapshot)
{
    delivery->index = snapshot_reader_header(snapshot)->index;
    mail_post(&core->outbox, MAIL_LOAD)->snapshot = snapshot;
}

void delivery_turn(struct delivery *delivery, struct core *core)
{
    uint64_t commit_index = core->journal.log.commit_index;
    while (delivery->index < commit_index && delivery->unconsumed_weight < DELIVERY_WINDOW) {
        struct entry *entry = journal_read(&core->journal, &delivery->cursor, delivery->index + 1);
        if (entry == NULL)
            return;
        struct mail *mail = mail_post(&core->outbox, MAIL_COMMITTED);
        mail->entry = entry_retain(entry);
        mail->number = commit_index;
        delivery->index++;
        delivery->unconsumed_weight += entry_weight(entry);
    }
}
