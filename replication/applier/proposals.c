#include "replication/applier/proposals.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/memory.h"
#include "proto/log.pb-c.h"
#include "proto/protobuf.h"

enum {
    /* Enough to fill a long link, and little enough to get through well within the timeout. */
    WINDOW_BYTES = 4 << 20,
    WINDOW_PROPOSALS = 2048,
};

struct proposal {
    STAILQ_ENTRY(proposal) siblings;
    uint64_t sequence;
    uint64_t deadline_ms;
    struct proposal_request *request;
    bool was_sent;
    size_t size;
    char commands[];
};

/* Returns its request. */
static struct proposal_request *close_oldest(struct proposals *proposals)
{
    struct proposal *oldest = STAILQ_FIRST(&proposals->open);
    struct proposal_request *request = oldest->request;
    if (proposals->first_unsent == oldest)
        proposals->first_unsent = STAILQ_NEXT(oldest, siblings);
    STAILQ_REMOVE_HEAD(&proposals->open, siblings);
    proposals->count--;
    proposals->bytes -= oldest->size;
    free(oldest);
    return request;
}

void proposals_release(struct proposals *proposals)
{
    while (!STAILQ_EMPTY(&proposals->open))
        close_oldest(proposals);
}

bool proposals_have_room(const struct proposals *proposals)
{
    return proposals->bytes < WINDOW_BYTES && proposals->count < WINDOW_PROPOSALS;
}

void proposals_add(struct proposals *proposals, struct slice commands,
                   struct proposal_request *request, uint64_t deadline_ms)
{
    struct proposal *proposal = must_malloc(sizeof *proposal + commands.size);
    *proposal = (struct proposal){
        .sequence = ++proposals->last_sequence,
        .deadline_ms = deadline_ms,
        .request = request,
        .size = commands.size,
    };
    if (commands.size > 0)
        memcpy(proposal->commands, commands.data, commands.size);
    STAILQ_INSERT_TAIL(&proposals->open, proposal, siblings);
    proposals->count++;
    proposals->bytes += commands.size;
    if (proposals->first_unsent == NULL)
        proposals->first_unsent = proposal;
}

void proposals_send(struct proposals *proposals, const struct view *view, struct mail_queue *outbox)
{
    for (struct proposal *each = proposals->first_unsent; each;
         each = STAILQ_NEXT(each, siblings)) {
        Wire__Proposal message = WIRE__PROPOSAL__INIT;
        message.origin = view->status.node_id;
        message.incarnation = view->incarnation;
        message.sequence = each->sequence;
        message.lowest_open = STAILQ_FIRST(&proposals->open)->sequence;
        message.commands = protobuf_bytes((struct slice){each->commands, each->size});
        protobuf_append(&mail_post(outbox, MAIL_PROPOSE)->bytes, &message.base);
        each->was_sent = true;
    }
    proposals->first_unsent = NULL;
}

void proposals_mark_unsent(struct proposals *proposals)
{
    proposals->first_unsent = STAILQ_FIRST(&proposals->open);
}

struct proposal_request *proposals_claim(struct proposals *proposals, uint64_t sequence)
{
    const struct proposal *oldest = STAILQ_FIRST(&proposals->open);
    return oldest != NULL && oldest->sequence == sequence ? close_oldest(proposals) : NULL;
}

static void fail_oldest(struct proposals *proposals)
{
    bool was_sent = STAILQ_FIRST(&proposals->open)->was_sent;
    struct proposal_request *request = close_oldest(proposals);
    request->ended(request, was_sent ? OUTCOME_UNKNOWN : OUTCOME_REFUSED);
}

void proposals_fail_through(struct proposals *proposals, uint64_t sequence)
{
    while (!STAILQ_EMPTY(&proposals->open) && STAILQ_FIRST(&proposals->open)->sequence <= sequence)
        fail_oldest(proposals);
}

void proposals_refuse_unsent(struct proposals *proposals)
{
    while (!STAILQ_EMPTY(&proposals->open) && !STAILQ_FIRST(&proposals->open)->was_sent)
        fail_oldest(proposals);
}

void proposals_expire(struct proposals *proposals, struct alarm *alarm)
{
    while (!STAILQ_EMPTY(&proposals->open) &&
           alarm_due(alarm, STAILQ_FIRST(&proposals->open)->deadline_ms))
        fail_oldest(proposals);
}

void proposals_postpone(struct proposals *proposals, uint64_t delay_ms)
{
    for (struct proposal *each = STAILQ_FIRST(&proposals->open); each;
         each = STAILQ_NEXT(each, siblings))
        each->deadline_ms += delay_ms;
}

void proposals_hasten(struct proposals *proposals, uint64_t deadline_ms)
{
    for (struct proposal *each = STAILQ_FIRST(&proposals->open); each;
         each = STAILQ_NEXT(each, siblings))
        each->deadline_ms = MIN(each->deadline_ms, deadline_ms);
}
