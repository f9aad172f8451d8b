/* The Hello with which each end opens a connection, and what the other makes of it.
 *
 * A Hello carries the sender's committed membership, and that is all there is to joining and
 * leaving. A node with a new directory dials until it finds its id in one; the member that it dials
 * has it added meanwhile. A node that finds itself gone from one has been removed.
 *
 * One that finds its name there under another id has lost that member's directory. It asks to
 * replace the member, and again waits until it finds its own id.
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
    HANDSHAKE_SUCCESSOR, /* it asks to replace the member at `former_peer` */

    /* About this node. */
    HANDSHAKE_ADMITTED,  /* `membership` has it */
    HANDSHAKE_UNLISTED,  /* it does not, but has room for it */
    HANDSHAKE_NAME_HELD, /* it has this node's name, under an id that may be replaced */
    HANDSHAKE_REMOVED,
    HANDSHAKE_OLD_COPY,    /* the sender has seen it further on than it is */
    HANDSHAKE_TURNED_AWAY, /* `reason` says why */
};

struct handshake {
    enum handshake_outcome outcome;
    int peer;
    int former_peer;   /* the member that has the name of a sender in no cluster, or NO_PEER */
    bool is_duplicate; /* for the answer; set by whoever knows of another process with its id */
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
