/* This node's proposals that have neither been applied nor been given up, oldest first. */
#pragma once

#include <sys/queue.h>

#include "replication/applier/mail.h"
#include "replication/applier/state_machine.h"
#include "replication/io/alarm.h"

struct proposals {
    STAILQ_HEAD(, proposal) open;
    struct proposal *first_unsent; /* in the forwarder's current epoch */
    uint64_t last_sequence;
    size_t count;
    size_t bytes;
};

void proposals_release(struct proposals *proposals);

bool proposals_have_room(const struct proposals *proposals);
void proposals_add(struct proposals *proposals, struct slice commands,
                   struct proposal_request *request, uint64_t deadline_ms);

void proposals_send(struct proposals *proposals, const struct view *view,
                    struct mail_queue *outbox);
void proposals_mark_unsent(struct proposals *proposals);

/* Closes one that is about to be applied. Returns its request, or NULL if it was given up. */
struct proposal_request *proposals_claim(struct proposals *proposals, uint64_t sequence);

/* Gives up those up to `sequence`, which a snapshot has passed over. */
void proposals_fail_through(struct proposals *proposals, uint64_t sequence);

/* Proposals end in order, so this does nothing while one that was sent is open. */
void proposals_refuse_unsent(struct proposals *proposals);

void proposals_expire(struct proposals *proposals, struct alarm *alarm);
void proposals_postpone(struct proposals *proposals, uint64_t delay_ms);

/* Makes all end by this time. They end in order, so none may outlast one that is added after it. */
void proposals_hasten(struct proposals *proposals, uint64_t deadline_ms);
