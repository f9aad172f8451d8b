/* The changes of membership or leadership that the state machine waits for. The Raft node pursues
 * them, and keeps their time. */
#pragma once

#include "replication/applier/mail.h"
#include "replication/applier/state_machine.h"

/* All zeros is none. */
struct change_requests {
    SLIST_HEAD(, change_request) open;
    uint64_t last_number;
    struct mail_queue unsent;
};

void change_requests_add(struct change_requests *requests, const struct change *change,
                         uint64_t timeout_ms, struct change_request *request);
void change_requests_take_end(struct change_requests *requests, const struct mail *mail);

/* For when the Raft node will say no more. */
void change_requests_fail(struct change_requests *requests, const struct error *error);
