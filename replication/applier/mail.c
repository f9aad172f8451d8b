#include "replication/applier/mail.h"

#include <stdlib.h>

#include "proto/base/memory.h"
#include "replication/storage/snapshot_file.h"

struct mail *mail_post(struct mail_queue *queue, enum mail_kind kind)
{
    struct mail *mail = must_malloc(sizeof *mail);
    *mail = (struct mail){.kind = kind};
    mail_push(queue, mail);
    return mail;
}

struct mail *mail_post_result(struct mail_queue *queue, enum mail_kind kind,
                              const struct error *error)
{
    struct mail *mail = mail_post(queue, kind);
    if (error != NULL) {
        mail->error = must_malloc(sizeof *error);
        *mail->error = *error;
    }
    return mail;
}

void mail_push(struct mail_queue *queue, struct mail *mail)
{
    mail->next = NULL;
    mail_move_all(queue, &(struct mail_queue){mail, mail});
}

struct mail *mail_pop(struct mail_queue *queue)
{
    struct mail *mail = queue->first;
    if (mail != NULL)
        queue->first = mail->next;
    return mail;
}

void mail_move_all(struct mail_queue *to, struct mail_queue *from)
{
    if (from->first == NULL)
        return;
    if (to->first == NULL)
        to->first = from->first;
    else
        to->last->next = from->first;
    to->last = from->last;
    *from = (struct mail_queue){0};
}

void mail_free(struct mail *mail)
{
    buffer_release(&mail->bytes);
    if (mail->entry != NULL)
        entry_release(mail->entry);
    snapshot_reader_close(mail->snapshot);
    free(mail->view);
    free(mail->error);
    free(mail);
}

void mail_free_all(struct mail_queue *queue)
{
    for (struct mail *mail; (mail = mail_pop(queue)) != NULL;)
        mail_free(mail);
}
