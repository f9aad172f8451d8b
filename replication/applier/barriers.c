#include "replication/applier/barriers.h"

#include <stdlib.h>

#include "proto/base/memory.h"

struct barrier {
    STAILQ_ENTRY(barrier) siblings;
    uint64_t number; /* of the first question that is asked after it */
    uint64_t index;  /* UINT64_MAX until it is answered */
    uint64_t deadline_ms;
    void *request;
};

void barriers_init(struct barriers *barriers)
{
    *barriers = (struct barriers){0};
    STAILQ_INIT(&barriers->open);
}

/* Returns its request. */
static void *close_oldest(struct barriers *barriers)
{
    struct barrier *oldest = STAILQ_FIRST(&barriers->open);
    void *request = oldest->request;
    if (barriers->first_unanswered == oldest)
        barriers->first_unanswered = STAILQ_NEXT(oldest, siblings);
    STAILQ_REMOVE_HEAD(&barriers->open, siblings);
    free(oldest);
    return request;
}

void barriers_release(struct barriers *barriers)
{
    while (!STAILQ_EMPTY(&barriers->open))
        close_oldest(barriers);
}

void barriers_add(struct barriers *barriers, void *request, uint64_t deadline_ms)
{
    struct barrier *barrier = must_malloc(sizeof *barrier);
    *barrier = (struct barrier){
        .number = barriers->asked_number + 1,
        .index = UINT64_MAX,
        .deadline_ms = deadline_ms,
        .request = request,
    };
    STAILQ_INSERT_TAIL(&barriers->open, barrier, siblings);
    if (barriers->first_unanswered == NULL)
        barriers->first_unanswered = barrier;
    barriers->must_ask = true;
}

void barriers_ask(struct barriers *barriers, struct mail_queue *outbox)
{
    if (barriers->must_ask && barriers->first_unanswered != NULL)
        mail_post(outbox, MAIL_READ)->number = ++barriers->asked_number;
    barriers->must_ask = false;
}

void barriers_mark_unasked(struct barriers *barriers)
{
    barriers->must_ask = true;
}

void barriers_take_answer(struct barriers *barriers, uint64_t number, uint64_t index)
{
    struct barrier *barrier = barriers->first_unanswered;
    for (; barrier != NULL && barrier->number <= number; barrier = STAILQ_NEXT(barrier, siblings))
        barrier->index = index;
    barriers->first_unanswered = barrier;
}

void barriers_pass(struct barriers *barriers, uint64_t applied_index, struct state_machine *machine)
{
    while (!STAILQ_EMPTY(&barriers->open) && STAILQ_FIRST(&barriers->open)->index <= applied_index)
        machine->barrier_ended(machine, close_oldest(barriers), true);
}

void barriers_expire(struct barriers *barriers, struct alarm *alarm, struct state_machine *machine)
{
    while (!STAILQ_EMPTY(&barriers->open) &&
           alarm_due(alarm, STAILQ_FIRST(&barriers->open)->deadline_ms))
        machine->barrier_ended(machine, close_oldest(barriers), false);
}

void barriers_postpone(struct barriers *barriers, uint64_t delay_ms)
{
    for (struct barrier *each = STAILQ_FIRST(&barriers->open); each;
         each = STAILQ_NEXT(each, siblings))
        each->deadline_ms += delay_ms;
}
