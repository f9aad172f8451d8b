#include "replication/applier/read_requests.h"

#include <stdlib.h>

#include "proto/base/memory.h"

struct open_read {
    STAILQ_ENTRY(open_read) siblings;
    uint64_t number; /* of the first question that is asked after it */
    uint64_t index;  /* UINT64_MAX until it is answered */
    uint64_t deadline_ms;
    struct read_index_request *request;
};

void read_requests_init(struct read_requests *reads)
{
    *reads = (struct read_requests){0};
    STAILQ_INIT(&reads->open);
}

/* Returns its request. */
static struct read_index_request *close_oldest(struct read_requests *reads)
{
    struct open_read *oldest = STAILQ_FIRST(&reads->open);
    struct read_index_request *request = oldest->request;
    if (reads->first_unanswered == oldest)
        reads->first_unanswered = STAILQ_NEXT(oldest, siblings);
    STAILQ_REMOVE_HEAD(&reads->open, siblings);
    free(oldest);
    return request;
}

static void end_oldest(struct read_requests *reads, bool passed)
{
    struct read_index_request *request = close_oldest(reads);
    request->ended(request, passed);
}

void read_requests_release(struct read_requests *reads)
{
    while (!STAILQ_EMPTY(&reads->open))
        close_oldest(reads);
}

void read_requests_add(struct read_requests *reads, struct read_index_request *request,
                       uint64_t deadline_ms)
{
    struct open_read *read = must_malloc(sizeof *read);
    *read = (struct open_read){
        .number = reads->asked_number + 1,
        .index = UINT64_MAX,
        .deadline_ms = deadline_ms,
        .request = request,
    };
    STAILQ_INSERT_TAIL(&reads->open, read, siblings);
    if (reads->first_unanswered == NULL)
        reads->first_unanswered = read;
    reads->must_ask = true;
}

void read_requests_ask(struct read_requests *reads, struct mail_queue *outbox)
{
    if (reads->must_ask && reads->first_unanswered != NULL)
        mail_post(outbox, MAIL_READ_INDEX)->number = ++reads->asked_number;
    reads->must_ask = false;
}

void read_requests_mark_unasked(struct read_requests *reads)
{
    reads->must_ask = true;
}

void read_requests_take_answer(struct read_requests *reads, uint64_t number, uint64_t index)
{
    struct open_read *read = reads->first_unanswered;
    for (; read != NULL && read->number <= number; read = STAILQ_NEXT(read, siblings))
        read->index = index;
    reads->first_unanswered = read;
}

void read_requests_pass(struct read_requests *reads, uint64_t applied_index)
{
    while (!STAILQ_EMPTY(&reads->open) && STAILQ_FIRST(&reads->open)->index <= applied_index)
        end_oldest(reads, true);
}

void read_requests_expire(struct read_requests *reads, struct alarm *alarm)
{
    while (!STAILQ_EMPTY(&reads->open) && alarm_due(alarm, STAILQ_FIRST(&reads->open)->deadline_ms))
        end_oldest(reads, false);
}

void read_requests_postpone(struct read_requests *reads, uint64_t delay_ms)
{
    for (struct open_read *each = STAILQ_FIRST(&reads->open); each;
         each = STAILQ_NEXT(each, siblings))
        each->deadline_ms += delay_ms;
}
