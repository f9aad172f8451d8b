/* The changes that this node wants of the leader: for its applier, for nodes that ask to join, and
 * to have its own zone and addresses right.
 *
 * The leader keeps no record of them. This node asks until it is refused or sees the change made,
 * in a committed membership or in who leads. */
#pragma once

#include <sys/queue.h>

#include "replication/replica/governance.h"
#include "replication/replica/route.h"

struct petitions {
    const struct governance *governance;
    const struct route *route;
    LIST_HEAD(, petition) open;
    int unrequested_count; /* of those that no applier waits for */
    uint64_t last_attempt;
    uint64_t described_index; /* of the last membership that was checked for this node's entry */
};

/* It ends in a MAIL_CHANGE_ENDED with the request's number. */
void petitions_request(struct petitions *petitions, const struct change *change, uint64_t number,
                       uint64_t patience_ms);

void petitions_add_applicant(struct petitions *petitions, const struct member *applicant);

/* On the leader. False if the request makes no sense. */
bool petitions_answer(struct petitions *petitions, int peer, const Wire__ChangeRequest *request);
void petitions_take_answer(struct petitions *petitions, const Wire__ChangeAnswer *answer);

void petitions_turn(struct petitions *petitions);

/* This node has been removed, and gets no membership that says so. */
void petitions_note_removal(struct petitions *petitions);

void petitions_release(struct petitions *petitions);
