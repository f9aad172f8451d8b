#include "replication/applier/change_requests.h"

#include <stdlib.h>

#include "proto/base/memory.h"

struct change_request {
    struct change_request *next;
    uint64_t number;
    void *request;
};

void change_requests_add(struct change_requests *requests, const struct change *change,
                         uint64_t patience_ms, void *request)
{
    struct change_request *added = must_malloc(sizeof *added);
    *added = (struct change_request){requests->open, ++requests->last_number, request};
    requests->open = added;

    struct mail *mail = mail_post(&requests->unsent, MAIL_CHANGE);
    mail->number = added->number;
    buffer_append(&mail->bytes, &(struct change_order){*change, patience_ms},
                  sizeof(struct change_order));
}

/* Returns what was given with it. */
static void *close_request(struct change_request **place)
{
    struct change_request *open = *place;
    void *request = open->request;
    *place = open->next;
    free(open);
    return request;
}

void change_requests_take_end(struct change_requests *requests, const struct mail *mail,
                              struct state_machine *machine)
{
    struct change_request **place = &requests->open;
    while (*place != NULL && (*place)->number != mail->number)
        place = &(*place)->next;
    if (*place != NULL)
        machine->change_ended(machine, close_request(place), mail->outcome, mail->error);
}

void change_requests_fail(struct change_requests *requests, const struct error *error,
                          struct state_machine *machine)
{
    mail_free_all(&requests->unsent);
    while (requests->open != NULL)
        machine->change_ended(machine, close_request(&requests->open), CHANGE_UNKNOWN, error);
}

void change_requests_release(struct change_requests *requests)
{
    mail_free_all(&requests->unsent);
    while (requests->open != NULL)
        close_request(&requests->open);
}
