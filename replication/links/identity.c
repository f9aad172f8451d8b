#include "replication/links/identity.h"

#include <xxhash.h>

#include "proto/protobuf.h"
#include "replication/links/frame.h"

enum {
    PROTOCOL_VERSION = 1
};

void identity_greet(const struct identity *identity, int peer, unsigned lane, struct buffer *out)
{
    struct buffer membership = {0};
    membership_encode(&identity->membership, &membership);

    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    hello.lane = lane;
    hello.name = (char *)identity_self(identity)->name;
    hello.node_id = identity_self(identity)->id;
    hello.incarnation = identity->incarnation;
    hello.cluster_id = identity->cluster_id;
    hello.peer_id = peer == NO_PEER ? 0 : identity->membership.members[peer].id;
    hello.membership = protobuf_bytes(buffer_slice(&membership));
    frame_append(out, &hello.base);
    buffer_release(&membership);
}

static bool have_same_names(const struct membership *a, const struct membership *b)
{
    bool same = a->count == b->count;
    for (int peer = 0; same && peer < a->count; peer++)
        same = strcmp(a->members[peer].name, b->members[peer].name) == 0;
    return same;
}

static enum verdict judge_as_member(const struct identity *identity, const Wire__Hello *hello,
                                    int peer, struct error *reason)
{
    if (hello->cluster_id != 0 && hello->cluster_id != identity->cluster_id) {
        error_set(reason, 0, "%s belongs to another cluster", hello->name);
        return VERDICT_STRANGER;
    }
    if (hello->node_id != identity->membership.members[peer].id) {
        error_set(reason, 0, "%s has a new data directory, so it is not the member of that name",
                  hello->name);
        return VERDICT_STRANGER;
    }
    if (hello->cluster_id == 0)
        return VERDICT_NOT_YET;
    if (hello->peer_id != identity_self(identity)->id) {
        error_set(reason, 0, "%s takes this node for another; check the peer addresses",
                  hello->name);
        return VERDICT_STRANGER;
    }
    return VERDICT_MEMBER;
}

static enum verdict judge_as_founder(struct identity *identity, const Wire__Hello *hello, int peer,
                                     bool dialled, struct error *reason)
{
    struct membership theirs;
    if (!membership_decode(protobuf_slice(hello->membership), &theirs, reason))
        return VERDICT_STRANGER;
    if (!have_same_names(&identity->membership, &theirs)) {
        error_set(reason, 0, "%s has other names in its cluster than this node's --cluster",
                  hello->name);
        return VERDICT_STRANGER;
    }
    if (hello->cluster_id == 0) {
        /* Each founder's own word on its address counts, so that all make the same list. */
        int holder = membership_find_id(&identity->membership, theirs.members[peer].id);
        if (holder == NO_PEER)
            identity->membership.members[peer] = theirs.members[peer];
        return VERDICT_NOT_YET;
    }
    if (theirs.members[identity->self].id == identity_self(identity)->id) {
        identity->membership = theirs;
        return VERDICT_NOT_YET;
    }
    /* Anyone may dial in. Only the cluster that this node was pointed at can turn it away. */
    if (!dialled)
        return VERDICT_NOT_YET;
    error_set(reason, 0,
              "turned away by %s: the cluster already has a member named %s, with another data "
              "directory; if that is lost, this node cannot vote in its place",
              hello->name, identity_self(identity)->name);
    return VERDICT_TURNED_AWAY;
}

enum verdict identity_judge(struct identity *identity, const Wire__Hello *hello, int *peer,
                            struct error *reason)
{
    int dialled = *peer;
    *peer = membership_find_name(&identity->membership, hello->name);

    if (hello->version != PROTOCOL_VERSION)
        error_set(reason, 0, "a peer speaks protocol %u, and this rankd speaks %d", hello->version,
                  PROTOCOL_VERSION);
    else if (!member_name_check(hello->name, reason))
        error_wrap(reason, "a peer has an impossible name");
    else if (*peer == NO_PEER || *peer == identity->self)
        error_set(reason, 0, "%s is not one of this node's peers", hello->name);
    else if (dialled != NO_PEER && dialled != *peer)
        error_set(reason, 0, "%s answers at the address of %s", hello->name,
                  identity->membership.members[dialled].name);
    else if (identity->cluster_id != 0)
        return judge_as_member(identity, hello, *peer, reason);
    else
        return judge_as_founder(identity, hello, *peer, dialled != NO_PEER, reason);
    return VERDICT_STRANGER;
}

bool identity_knows_all_founders(const struct identity *identity)
{
    for (int peer = 0; peer < identity->membership.count; peer++) {
        if (identity->membership.members[peer].id == 0)
            return false;
    }
    return true;
}

uint64_t identity_cluster_id_of(struct slice first_membership)
{
    return XXH3_64bits(first_membership.data, first_membership.size) | 1;
}
