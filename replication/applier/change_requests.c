#include "replication/applier/change_requests.h"

#include <stdlib.h>

#include "proto/base/memory.h"

struct change_request {
    LIST_ENTRY(change_request) siblings;
    uint64_t number;
    void *request;
};

void change_requests_add(struct change_requests *requests, const struct change *change,
                         uint64_t patience_ms, void *request)
{
    struct change_request *added = must_malloc(sizeof *added);
    *added = (struct change_request){.number = ++requests->last_number, .request = request};
    LIST_INSERT_HEAD(&requests->open, added, siblings);

    struct mail *mail = mail_post(&requests->unsent, MAIL_CHANGE);
    mail->number = added->number;
    buffer_append(&mail->bytes, &(struct change_order){*change, patience_ms},
                  sizeof(struct change_order));
}

/* Returns what was given with it. */
static void *close_request(struct change_request *open)
{
    void *request = open->request;
    LIST_REMOVE(open, siblings);
    free(open);
    return request;
}

void change_requests_take_end(struct change_requests *requests, const struct mail *mail,
                              struct state_machine *machine)
{
    struct change_request *open = LIST_FIRST(&requests->open);
    while (open != NULL && open->number != mail->number)
        open = LIST_NEXT(open, siblings);
    if (open != NULL)
        machine->change_ended(machine, close_request(open), mail->outcome, mail->error);
}

void change_requests_fail(struct change_requests *requests, const struct error *error,
                          struct state_machine *machine)
{
    mail_free_all(&requests->unsent);
    while (!LIST_EMPTY(&requests->open))
        machine->change_ended(machine, close_request(LIST_FIRST(&requests->open)), CHANGE_UNKNOWN,
                              error);
}

void change_requests_release(struct change_requests *requests)
{
    mail_free_all(&requests->unsent);
    while (!LIST_EMPTY(&requests->open))
        close_request(LIST_FIRST(&requests->open));
}
