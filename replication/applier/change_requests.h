/* The changes of membership or leadership that the state machine waits for. The replica pursues
 * them, and keeps their time. */
#pragma once

#include "replication/mail.h"
#include "replication/state_machine.h"

/* All zeros is none. */
struct change_requests {
    struct change_request *open;
    uint64_t last_number;
    struct mail_queue unsent;
};

void change_requests_add(struct change_requests *requests, const struct change *change,
                         uint64_t patience_ms, void *request);
void change_requests_take_end(struct change_requests *requests, const struct mail *mail,
                              struct state_machine *machine);

/* For when the replica will say no more. */
void change_requests_fail(struct change_requests *requests, const struct error *error,
                          struct state_machine *machine);
void change_requests_release(struct change_requests *requests);
