#include "replication/applier/change_requests.h"

#include <stdlib.h>

#include "proto/base/memory.h"

struct open_change {
    struct open_change *next;
    uint64_t number;
    struct change_request *request;
};

void change_requests_add(struct change_requests *requests, const struct change *change,
                         uint64_t timeout_ms, struct change_request *request)
{
    struct open_change *added = must_malloc(sizeof *added);
    *added = (struct open_change){requests->open, ++requests->last_number, request};
    requests->open = added;

    struct mail *mail = mail_post(&requests->unsent, MAIL_CHANGE);
    mail->number = added->number;
    buffer_append(&mail->bytes, &(struct change_order){*change, timeout_ms},
                  sizeof(struct change_order));
}

/* Returns what was given with it. */
static struct change_request *close_request(struct open_change **place)
{
    struct open_change *open = *place;
    struct change_request *request = open->request;
    *place = open->next;
    free(open);
    return request;
}

static void end_request(struct open_change **place, enum change_outcome outcome,
                        const struct error *reason)
{
    struct change_request *request = close_request(place);
    request->ended(request, outcome, reason);
}

void change_requests_take_end(struct change_requests *requests, const struct mail *mail)
{
    struct open_change **place = &requests->open;
    while (*place != NULL && (*place)->number != mail->number)
        place = &(*place)->next;
    if (*place != NULL)
        end_request(place, mail->outcome, mail->error);
}

void change_requests_fail(struct change_requests *requests, const struct error *error)
{
    mail_free_all(&requests->unsent);
    while (requests->open != NULL)
        end_request(&requests->open, CHANGE_UNKNOWN, error);
}

void change_requests_release(struct change_requests *requests)
{
    mail_free_all(&requests->unsent);
    while (requests->open != NULL)
        close_request(&requests->open);
}
