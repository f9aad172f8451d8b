/* The Hello with which each end opens a connection, and what the other makes of it.
 *
 * A Hello carries the sender's committed membership, and that is all there is to joining and
 * leaving. A node with a new directory dials until it finds its id in one; the member that it dials
 * has it added meanwhile. A node that finds itself gone from one has been removed.
 *
 * Founders start out knowing only each other's names, and learn the ids from Hellos. Once all are
 * known they make up the first membership, whose hash is the cluster's id.
 *
 * A Hello also says which cluster versions the sender supports. No link is made with a node that
 * falls short of the version that the cluster has reached. */
#pragma once

#include "proto/peer.pb-c.h"
#include "replication/links/identity.h"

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
    struct version_support support; /* the sender's */
    bool is_outdated;               /* it does not support the cluster version; `reason` says so */
    struct membership membership;   /* the Hello's */
    struct error reason;
};

/* These append a framed Hello: the first on a connection to `peer`, or the answer to one. */
void handshake_append_hello(const struct identity *identity, int peer, unsigned lane,
                            struct buffer *out);
void handshake_append_answer(const struct identity *identity, const Wire__Hello *hello,
                             const struct handshake *handshake, struct buffer *out);

/* A Hello that any release answers, and that makes no link, since it has no id for the receiver. */
void handshake_append_probe(const struct identity *identity, int peer, struct buffer *out);

Wire__VersionSupport version_support_to_wire(struct version_support support);
struct version_support version_support_from_wire(const Wire__VersionSupport *message); /* or NULL */

/* Also learns from it: a founder's id, or a member that the log does not name yet. `dialled` is
 * NO_PEER if the sender dialled. */
void handshake_check_hello(struct identity *identity, const Wire__Hello *hello, int dialled,
                           struct handshake *handshake);
