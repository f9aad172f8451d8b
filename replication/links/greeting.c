#include "replication/links/greeting.h"

#include "proto/protobuf.h"
#include "replication/links/frame.h"

enum {
    PROTOCOL_VERSION = 1
};

void greeting_append(const struct identity *identity, int peer, unsigned lane, struct buffer *out)
{
    struct buffer membership = {0};
    struct membership founders;
    if (identity->cluster_id != 0)
        membership_encode(&identity->committed, &membership);
    else if (identity_founders(identity, &founders))
        membership_encode(&founders, &membership);

    Wire__Member sender = member_to_wire(identity_self(identity));
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    hello.lane = lane;
    hello.sender = &sender;
    hello.incarnation = identity->incarnation;
    hello.cluster_id = identity->cluster_id;
    hello.joined_index = identity->joined_index;
    hello.membership = protobuf_bytes(buffer_slice(&membership));
    hello.membership_index = identity->committed_index;
    if (peer != NO_PEER) {
        hello.peer_id = identity->peers[peer].id;
        hello.peer_name = (char *)identity->peers[peer].name;
    }
    frame_append(out, &hello.base);
    buffer_release(&membership);
}

/* The reason follows the sender's name. */
static enum verdict stranger(struct judgement *judgement, const char *reason)
{
    error_set(&judgement->reason, 0, "%s %s", judgement->sender.name, reason);
    return VERDICT_STRANGER;
}

static enum verdict judge_newcomer(const struct identity *identity, int dialled,
                                   struct judgement *judgement)
{
    const struct member *listed =
        membership_find_name(&identity->committed, judgement->sender.name);
    if (listed != NULL && listed->id != judgement->sender.id)
        return stranger(judgement,
                        "has a new data directory, so it is not the member of that name");
    /* One that only answers at a former member's address may have been meant for another cluster.
     */
    return listed == NULL && dialled == NO_PEER ? VERDICT_APPLICANT : VERDICT_NOT_YET;
}

static enum verdict judge_as_member(struct identity *identity, const Wire__Hello *hello,
                                    int dialled, struct judgement *judgement)
{
    uint64_t own_id = identity_self(identity)->id;
    const struct member *sender = &judgement->sender;
    if (hello->cluster_id == 0)
        return judge_newcomer(identity, dialled, judgement);
    if (hello->cluster_id != identity->cluster_id)
        return stranger(judgement, "belongs to another cluster");
    if (hello->membership_index > identity->joined_index &&
        membership_find_id(&judgement->membership, own_id) == NULL)
        return VERDICT_REMOVED;
    if (identity_knows_removed(identity, sender->id, hello->joined_index))
        return VERDICT_NOT_YET; /* it learns that from this node's Hello */
    if (sender->id == own_id)
        return stranger(judgement, "is this very node, or runs on a copy of its data directory; "
                                   "check the peer addresses");
    /* The dialler goes by an older membership, in which another node had this address. */
    if (hello->peer_id != own_id ||
        (dialled != NO_PEER && sender->id != identity->peers[dialled].id))
        return VERDICT_NOT_YET;
    judgement->peer = identity_meet(identity, sender);
    return judgement->peer != NO_PEER ? VERDICT_PEER : stranger(judgement, "is one peer too many");
}

static bool have_same_names(const struct membership *a, const struct membership *b)
{
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++)
        same = strcmp(a->members[i].name, b->members[i].name) == 0;
    return same;
}

static enum verdict judge_fellow_founder(struct identity *identity, struct judgement *judgement)
{
    struct membership founders;
    if (!identity_founders(identity, &founders) || judgement->membership.count == 0)
        return VERDICT_NOT_YET; /* one of the two waits to join the other's cluster */
    int peer = identity_find_name(identity, judgement->sender.name);
    if (peer == NO_PEER || peer == SELF || !have_same_names(&founders, &judgement->membership))
        return stranger(judgement, "has other names in its --cluster than this node");
    /* Each founder's own latest word on itself counts, so that all make the same list. */
    int holder = identity_find(identity, judgement->sender.id);
    if (holder == NO_PEER || holder == peer)
        identity->peers[peer] = judgement->sender;
    return VERDICT_NOT_YET;
}

static enum verdict judge_as_newcomer(struct identity *identity, const Wire__Hello *hello,
                                      int dialled, struct judgement *judgement)
{
    const struct member *self = identity_self(identity);
    if (hello->cluster_id == 0)
        return judge_fellow_founder(identity, judgement);
    if (membership_find_id(&judgement->membership, self->id) != NULL)
        return VERDICT_ADMITTED;
    /* Anyone may dial in, and a node with --join heeds only its contact. One that could found a
     * cluster must heed any that looks for it here, or there would be two. */
    struct membership founders;
    bool may_found = identity_founders(identity, &founders);
    if (dialled == NO_PEER && !may_found)
        return VERDICT_NOT_YET;
    bool would_ask = !may_found || membership_find_name(&founders, judgement->sender.name) != NULL;
    if (membership_has_removed(&judgement->membership, self->id))
        error_set(&judgement->reason, 0,
                  "%s has been removed from the cluster; to have it join again as a new member, "
                  "start it with an empty directory",
                  self->name);
    else if (membership_find_name(&judgement->membership, self->name) != NULL)
        error_set(&judgement->reason, 0,
                  "turned away by %s: the cluster has a member named %s, with another data "
                  "directory. If that is lost, run RAFT REMOVE %s on a live node, and start this "
                  "one again%s",
                  judgement->sender.name, self->name, self->name, would_ask ? "" : " with --join");
    else if (judgement->membership.count == MEMBERS_MAX)
        error_set(&judgement->reason, 0, "turned away by %s: the cluster is full, at %d members",
                  judgement->sender.name, MEMBERS_MAX);
    else
        return VERDICT_UNLISTED;
    return VERDICT_TURNED_AWAY;
}

static bool decode(const Wire__Hello *hello, struct judgement *judgement)
{
    struct error *reason = &judgement->reason;
    struct slice membership = protobuf_slice(hello->membership);
    membership_clear(&judgement->membership);
    if (hello->version != PROTOCOL_VERSION)
        return error_set(reason, 0, "a peer speaks protocol %u, and this rankd speaks %d",
                         hello->version, PROTOCOL_VERSION);
    if (!member_from_wire(hello->sender, &judgement->sender, reason))
        return false;
    if (judgement->sender.id == 0)
        return error_set(reason, 0, "%s has no id", judgement->sender.name);
    if (hello->membership_index > 0)
        return membership_decode_formed(membership, &judgement->membership, reason);
    return hello->cluster_id != 0 || membership.size == 0 ||
           membership_decode(membership, &judgement->membership, reason);
}

static bool name_fits(const char *expected, const char *name)
{
    return expected[0] == '\0' || strcmp(expected, name) == 0;
}

static enum verdict judge(struct identity *identity, const Wire__Hello *hello, int dialled,
                          struct judgement *judgement)
{
    if (!decode(hello, judgement))
        return VERDICT_STRANGER;
    bool are_both_in = identity->cluster_id != 0 && hello->cluster_id != 0;
    if (!are_both_in && !name_fits(hello->peer_name, identity_self(identity)->name))
        return stranger(judgement, "takes this node for another; check the peer addresses");
    if (!are_both_in && dialled != NO_PEER &&
        !name_fits(identity->peers[dialled].name, judgement->sender.name))
        return stranger(judgement, "answers at another node's address; check the peer addresses");
    return identity->cluster_id != 0 ? judge_as_member(identity, hello, dialled, judgement)
                                     : judge_as_newcomer(identity, hello, dialled, judgement);
}

void greeting_judge(struct identity *identity, const Wire__Hello *hello, int dialled,
                    struct judgement *judgement)
{
    judgement->peer = NO_PEER;
    judgement->verdict = judge(identity, hello, dialled, judgement);
}
