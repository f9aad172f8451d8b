#include "replication/applier/change_requests.h"

void change_requests_add(struct change_requests *requests, const struct change *change,
                         uint64_t timeout_ms, struct change_request *request)
{
    request->number = ++requests->last_number;
    SLIST_INSERT_HEAD(&requests->open, request, siblings);

    struct mail *mail = mail_post(&requests->unsent, MAIL_CHANGE);
    mail->number = request->number;
    buffer_append(&mail->bytes, &(struct change_order){*change, timeout_ms},
                  sizeof(struct change_order));
}

static void end_request(struct change_requests *requests, struct change_request *request,
                        enum change_outcome outcome, const struct error *reason)
{
    SLIST_REMOVE(&requests->open, request, change_request, siblings);
    request->ended(request, outcome, reason);
}

void change_requests_take_end(struct change_requests *requests, const struct mail *mail)
{
    struct change_request *request = SLIST_FIRST(&requests->open);
    while (request != NULL && request->number != mail->number)
        request = SLIST_NEXT(request, siblings);
    if (request != NULL)
        end_request(requests, request, mail->outcome, mail->error);
}

void change_requests_fail(struct change_requests *requests, const struct error *error)
{
    mail_free_all(&requests->unsent);
    while (!SLIST_EMPTY(&requests->open))
        end_request(requests, SLIST_FIRST(&requests->open), CHANGE_UNKNOWN, error);
}
