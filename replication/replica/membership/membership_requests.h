/* The changes that this node wants of the leader: for its applier, for nodes that ask to join, and
 * to have its own zone and addresses right.
 *
 * The leader keeps no record of them. This node asks until it is refused or sees the change made,
 * in a committed membership or in who leads. */
#pragma once

#include <sys/queue.h>

#include "replication/replica/membership/membership_changes.h"
#include "replication/replica/replicate/forwarder.h"

struct membership_requests {
    const struct membership_changes *changes;
    const struct forwarder *forwarder;
    LIST_HEAD(, membership_request) open;
    uint64_t last_attempt;
    uint64_t described_index; /* of the last membership that was checked for this node's entry */
};

/* It ends in a MAIL_CHANGE_ENDED with the request's number. */
void membership_requests_add(struct membership_requests *requests, const struct change *change,
                             uint64_t number, uint64_t timeout_ms);

/* For a handshake that ends in APPLICANT or SUCCESSOR. */
void membership_requests_add_applicant(struct membership_requests *requests,
                                       const struct handshake *applicant);

/* On the leader. False if the request makes no sense. */
bool membership_requests_answer(struct membership_requests *requests, int peer,
                                const Wire__ChangeRequest *request);
void membership_requests_take_answer(struct membership_requests *requests,
                                     const Wire__ChangeAnswer *answer);

void membership_requests_turn(struct membership_requests *requests);

/* This node has been removed, and gets no membership that says so. */
void membership_requests_note_removal(struct membership_requests *requests);

void membership_requests_release(struct membership_requests *requests);
