/* The Hello with which each end opens a connection, and what the other makes of it.
 *
 * A Hello carries the sender's committed membership, and that is all there is to joining and
 * leaving. A node with a new directory dials until it finds its id in one; the member that it dials
 * has it added meanwhile. A node that finds itself gone from one has been removed.
 *
 * Founders start out knowing only each other's names, and learn the ids from Hellos. Once all are
 * known they make up the first membership, whose hash is the cluster's id. */
#pragma once

#include "proto/peer.pb-c.h"
#include "replication/links/identity.h"

/* Appends a framed Hello. `peer` is whom it is meant for, if that is known. */
void handshake_append_hello(const struct identity *identity, int peer, unsigned lane,
                            struct buffer *out);

enum handshake_outcome {
    HANDSHAKE_PEER,      /* `peer` says which */
    HANDSHAKE_NOT_YET,   /* one of the two is not in the cluster yet */
    HANDSHAKE_REJECTED,  /* `reason` says why */
    HANDSHAKE_APPLICANT, /* the sender asks to be added */

    /* About this node. */
    HANDSHAKE_ADMITTED, /* `membership` has it */
    HANDSHAKE_UNLISTED, /* it does not, but has room for it */
    HANDSHAKE_REMOVED,
    HANDSHAKE_TURNED_AWAY, /* `reason` says why */
};

struct handshake {
    enum handshake_outcome outcome;
    int peer;
    struct member sender;
    struct membership membership; /* the Hello's */
    struct error reason;
};

/* Also learns from it: a founder's id, or a guest. `dialled` is NO_PEER if the sender dialled. */
void handshake_check_hello(struct identity *identity, const Wire__Hello *hello, int dialled,
                           struct handshake *handshake);
