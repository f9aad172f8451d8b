/* This node's read barriers, oldest first. Each waits to hear from the leader how far the log was
 * committed, and then for the state to get that far. */
#pragma once

#include <sys/queue.h>

#include "replication/io/alarm.h"
#include "replication/mail.h"
#include "replication/state_machine.h"

struct barriers {
    STAILQ_HEAD(, barrier) open;
    struct barrier *first_unanswered;
    uint64_t asked_number;
    bool must_ask;
};

void barriers_init(struct barriers *barriers);
void barriers_release(struct barriers *barriers);
void barriers_add(struct barriers *barriers, void *request, uint64_t deadline_ms);

/* One question serves every barrier that was added before it. */
void barriers_ask(struct barriers *barriers, struct mail_queue *outbox);
void barriers_mark_unasked(struct barriers *barriers);
void barriers_take_answer(struct barriers *barriers, uint64_t number, uint64_t index);

void barriers_pass(struct barriers *barriers, uint64_t applied_index,
                   struct state_machine *machine);
void barriers_expire(struct barriers *barriers, struct alarm *alarm, struct state_machine *machine);
void barriers_postpone(struct barriers *barriers, uint64_t delay_ms);
