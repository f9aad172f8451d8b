/* Who this node is, who it will talk to, and how a cluster is founded.
 *
 * Every data directory has a random node id. Founders start out knowing only each other's names,
 * and learn the ids from Hellos. Once all are known they make up the first membership, whose hash
 * is the cluster's id. From then on a name counts only with its id, so a node that has lost its
 * disk, and with it the votes and entries that it promised to keep, cannot pass for its old self.
 */
#pragma once

#include "proto/peer.pb-c.h"
#include "replication/membership.h"

struct identity {
    uint64_t cluster_id; /* 0 while founding */
    uint64_t incarnation;
    struct membership membership;
    int self;
};

static inline const struct member *identity_self(const struct identity *identity)
{
    return &identity->membership.members[identity->self];
}

/* Appends a framed Hello. `peer` is whom it is meant for, if that is known. */
void identity_greet(const struct identity *identity, int peer, unsigned lane, struct buffer *out);

enum verdict {
    VERDICT_MEMBER,      /* `peer` says which */
    VERDICT_NOT_YET,     /* one of the two is still founding */
    VERDICT_STRANGER,    /* `reason` says why */
    VERDICT_TURNED_AWAY, /* it is this node that does not belong; `reason` says why */
};

/* Judges a Hello, and learns from it while founding. `peer` comes in as the member that was
 * dialled, or as NO_PEER. */
enum verdict identity_judge(struct identity *identity, const Wire__Hello *hello, int *peer,
                            struct error *reason);

bool identity_knows_all_founders(const struct identity *identity);
uint64_t identity_cluster_id_of(struct slice first_membership);
