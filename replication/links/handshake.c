#include "replication/links/handshake.h"

#include "proto/protobuf.h"
#include "replication/links/frame.h"

enum {
    PROTOCOL_VERSION = 1,
    PROTOCOL_OF_DAMAGED = 2,
};

Wire__VersionSupport version_support_to_wire(struct version_support support)
{
    return (Wire__VersionSupport){PROTOBUF_C_MESSAGE_INIT(&wire__version_support__descriptor),
                                  support.max, support.newest};
}

struct version_support version_support_from_wire(const Wire__VersionSupport *message)
{
    if (message == NULL)
        return (struct version_support){CLUSTER_VERSION_OLDEST, CLUSTER_VERSION_OLDEST};
    return (struct version_support){cluster_version_or_oldest(message->max),
                                    cluster_version_or_oldest(message->newest)};
}

static Wire__Hello begin_hello(const struct identity *identity, unsigned lane)
{
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.version = identity->is_damaged ? PROTOCOL_OF_DAMAGED : PROTOCOL_VERSION;
    hello.lane = lane;
    hello.former_id = identity->former_id;
    hello.is_damaged = identity->is_damaged;
    return hello;
}

static void describe_peer(const struct identity *identity, int peer, Wire__Hello *hello)
{
    hello->peer_id = identity->peers[peer].id;
    hello->peer_name = (char *)identity->peers[peer].name;
    hello->obstacle = identity->obstacles[peer];
    for (int i = 0; i < SIGHTINGS_MAX; i++) {
        if (identity->sightings[i].id == hello->peer_id) {
            hello->seen_term = identity->sightings[i].term;
            hello->seen_index = identity->sightings[i].index;
        }
    }
}

static void append_hello(const struct identity *identity, int peer, Wire__Hello hello,
                         struct buffer *out)
{
    struct buffer membership = {0};
    struct membership founders;
    if (identity->cluster_id != 0)
        membership_encode(&identity->committed, &membership);
    else if (!identity->never_founds && identity_founders(identity, &founders))
        membership_encode(&founders, &membership);

    Wire__Member sender = member_to_wire(identity_self(identity));
    Wire__VersionSupport support = version_support_to_wire(identity->support);
    hello.support = &support;
    hello.cluster_version = identity->cluster_version;
    hello.sender = &sender;
    hello.incarnation = identity->incarnation;
    hello.cluster_id = identity->cluster_id;
    hello.joined_index = identity->joined_index;
    hello.membership = protobuf_bytes(buffer_slice(&membership));
    hello.membership_index = identity->committed_index;
    if (peer != NO_PEER)
        describe_peer(identity, peer, &hello);
    frame_append(out, &hello.base);
    buffer_release(&membership);
}

void handshake_append_hello(const struct identity *identity, int peer, unsigned lane,
                            struct buffer *out)
{
    append_hello(identity, peer, begin_hello(identity, lane), out);
}

void handshake_append_probe(const struct identity *identity, int peer, struct buffer *out)
{
    Wire__Hello probe = begin_hello(identity, 0);
    probe.peer_name = (char *)identity->peers[peer].name;
    append_hello(identity, NO_PEER, probe, out);
}

/* A release that knows nothing of cluster versions does refuse a higher protocol, and logs that.
 * Only answers claim one. Such a release must still heed the Hello of a cluster that dials it, or
 * with a wiped disk it would found a second cluster. */
void handshake_append_answer(const struct identity *identity, const Wire__Hello *hello,
                             const struct handshake *handshake, struct buffer *out)
{
    Wire__Hello answer = begin_hello(identity, hello->lane);
    if (handshake->is_outdated && hello->support == NULL)
        answer.version = identity->cluster_version;
    if (handshake->former_peer != NO_PEER)
        answer.obstacle = identity->obstacles[handshake->former_peer];
    answer.is_duplicate = handshake->is_duplicate;
    append_hello(identity, handshake->peer, answer, out);
}

/* Whether this node supports the version of the sender's cluster. */
static bool supports_cluster(const struct identity *identity, const Wire__Hello *hello,
                             struct handshake *handshake)
{
    return cluster_version_check(identity_self(identity)->name, identity->support,
                                 hello->cluster_version, &handshake->reason);
}

static bool is_outdated(const struct identity *identity, struct handshake *handshake)
{
    handshake->is_outdated = !cluster_version_check(handshake->sender.name, handshake->support,
                                                    identity->cluster_version, &handshake->reason);
    return handshake->is_outdated;
}

/* The reason follows the sender's name. */
static enum handshake_outcome reject(struct handshake *handshake, const char *reason)
{
    error_set(&handshake->reason, 0, "%s %s", handshake->sender.name, reason);
    return HANDSHAKE_REJECTED;
}

static enum handshake_outcome check_successor(const struct identity *identity,
                                              const Wire__Hello *hello, const struct member *listed,
                                              struct handshake *handshake)
{
    if (identity->cluster_version == CLUSTER_VERSION_OLDEST)
        return reject(handshake, "has a new data directory, so it is not the member of that name");
    if (is_outdated(identity, handshake))
        return HANDSHAKE_REJECTED;
    handshake->former_peer = identity_find(identity, listed->id);
    return handshake->former_peer != NO_PEER && hello->former_id == listed->id ? HANDSHAKE_SUCCESSOR
                                                                               : HANDSHAKE_NOT_YET;
}

static enum handshake_outcome check_newcomer(const struct identity *identity,
                                             const Wire__Hello *hello, int dialled,
                                             struct handshake *handshake)
{
    const struct member *listed =
        membership_find_name(&identity->committed, handshake->sender.name);
    if (listed != NULL && listed->id != handshake->sender.id)
        return check_successor(identity, hello, listed, handshake);
    /* One that only answers at a former member's address may have been meant for another cluster.
     */
    if (listed == NULL && (dialled != NO_PEER || hello->is_damaged))
        return HANDSHAKE_NOT_YET;
    /* An outdated node still applies, so that the leader, which refuses it, logs why too. */
    bool is_rejected = is_outdated(identity, handshake);
    if (listed == NULL)
        return HANDSHAKE_APPLICANT;
    return is_rejected ? HANDSHAKE_REJECTED : HANDSHAKE_NOT_YET;
}

static enum handshake_outcome check_as_member(struct identity *identity, const Wire__Hello *hello,
                                              int dialled, struct handshake *handshake)
{
    uint64_t own_id = identity_self(identity)->id;
    const struct member *sender = &handshake->sender;
    if (hello->cluster_id == 0)
        return check_newcomer(identity, hello, dialled, handshake);
    if (hello->cluster_id != identity->cluster_id)
        return reject(handshake, "belongs to another cluster");
    if (hello->membership_index > identity->joined_index &&
        membership_find_id(&handshake->membership, own_id) == NULL)
        return HANDSHAKE_REMOVED;
    if (identity_knows_removed(identity, sender->id, hello->joined_index))
        return HANDSHAKE_NOT_YET; /* it learns that from this node's Hello */
    if (sender->id == own_id)
        return reject(handshake, "is this very node, or runs on a copy of its data directory; "
                                 "check the peer addresses");
    /* The dialler goes by an older membership, in which another node had this address. */
    if (hello->peer_id != own_id ||
        (dialled != NO_PEER && sender->id != identity->peers[dialled].id))
        return HANDSHAKE_NOT_YET;
    if (!supports_cluster(identity, hello, handshake))
        return HANDSHAKE_TURNED_AWAY;
    if (is_outdated(identity, handshake))
        return HANDSHAKE_REJECTED;
    if (hello->is_duplicate) {
        error_set(&handshake->reason, 0,
                  "turned away by %s: another process is running as %s, and this one has a copy of "
                  "its data directory; a new member needs an empty one, and a name of its own",
                  sender->name, identity_self(identity)->name);
        return HANDSHAKE_TURNED_AWAY;
    }
    if (hello->seen_term > identity->own_progress.term ||
        hello->seen_index > identity->own_progress.index)
        return HANDSHAKE_OLD_COPY;
    handshake->peer = identity_add_peer(identity, sender);
    return handshake->peer != NO_PEER ? HANDSHAKE_PEER : reject(handshake, "is one peer too many");
}

static bool have_same_names(const struct membership *a, const struct membership *b)
{
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++)
        same = strcmp(a->members[i].name, b->members[i].name) == 0;
    return same;
}

static enum handshake_outcome check_fellow_founder(struct identity *identity,
                                                   struct handshake *handshake)
{
    struct membership founders;
    if (identity->never_founds || !identity_founders(identity, &founders) ||
        handshake->membership.count == 0)
        return HANDSHAKE_NOT_YET; /* one of the two waits to join the other's cluster */
    int peer = identity_find_name(identity, handshake->sender.name);
    if (peer == NO_PEER || peer == SELF || !have_same_names(&founders, &handshake->membership))
        return reject(handshake, "has other names in its --cluster than this node");
    /* Each founder's own latest word on itself counts, so that all make the same list. */
    int holder = identity_find(identity, handshake->sender.id);
    if (holder == NO_PEER || holder == peer) {
        identity->peers[peer] = handshake->sender;
        identity->founder_versions[peer] = handshake->support.max;
    }
    return HANDSHAKE_NOT_YET;
}

/* For a node whose name the membership has under another id. */
static enum handshake_outcome check_as_successor(const struct identity *identity,
                                                 const Wire__Hello *hello, bool would_ask,
                                                 struct handshake *handshake)
{
    const char *name = identity_self(identity)->name;
    if (hello->cluster_version > CLUSTER_VERSION_OLDEST)
        return supports_cluster(identity, hello, handshake) ? HANDSHAKE_NAME_HELD
                                                            : HANDSHAKE_TURNED_AWAY;
    error_set(
        &handshake->reason, 0,
        "turned away by %s: the cluster has a member named %s, with another data directory, "
        "and replaces one by itself only from cluster version 2 on. If that is lost, run RAFT "
        "REMOVE %s on a live node, and start this one again%s%s",
        handshake->sender.name, name, name, identity->is_damaged ? " on an empty one" : "",
        would_ask ? "" : " with --join");
    return HANDSHAKE_TURNED_AWAY;
}

static enum handshake_outcome check_as_newcomer(struct identity *identity, const Wire__Hello *hello,
                                                int dialled, struct handshake *handshake)
{
    const struct member *self = identity_self(identity);
    if (hello->cluster_id == 0)
        return check_fellow_founder(identity, handshake);
    if (membership_find_id(&handshake->membership, self->id) != NULL)
        return supports_cluster(identity, hello, handshake) ? HANDSHAKE_ADMITTED
                                                            : HANDSHAKE_TURNED_AWAY;
    /* Anyone may dial in, and a node with --join heeds only its contact. One that could found a
     * cluster must heed any that looks for it here, or there would be two. */
    struct membership founders;
    bool may_found = identity_founders(identity, &founders);
    const struct member *listed = membership_find_name(&handshake->membership, self->name);
    bool is_former_self = listed != NULL && (!identity->is_damaged || identity->former_id == 0 ||
                                             identity->former_id == listed->id);
    if (dialled == NO_PEER && !may_found && !(is_former_self && identity->heeds_any_dial))
        return HANDSHAKE_NOT_YET;
    bool would_ask = !may_found || membership_find_name(&founders, handshake->sender.name) != NULL;
    if (membership_has_removed(&handshake->membership, self->id) ||
        (identity->is_damaged && !is_former_self))
        error_set(&handshake->reason, 0,
                  "%s has been removed from the cluster; to have it join again as a new member, "
                  "start it with an empty directory",
                  self->name);
    else if (is_former_self)
        return check_as_successor(identity, hello, would_ask, handshake);
    else if (handshake->membership.count == MEMBERS_MAX)
        error_set(&handshake->reason, 0, "turned away by %s: the cluster is full, at %d members",
                  handshake->sender.name, MEMBERS_MAX);
    else if (supports_cluster(identity, hello, handshake))
        return HANDSHAKE_UNLISTED;
    return HANDSHAKE_TURNED_AWAY;
}

static bool decode(const Wire__Hello *hello, struct handshake *handshake)
{
    struct error *reason = &handshake->reason;
    struct slice membership = protobuf_slice(hello->membership);
    membership_clear(&handshake->membership);
    if (hello->version != (hello->is_damaged ? PROTOCOL_OF_DAMAGED : PROTOCOL_VERSION))
        return error_set(reason, 0, "a peer speaks protocol %u, and this rankd speaks %d",
                         hello->version, PROTOCOL_VERSION);
    if (!member_from_wire(hello->sender, &handshake->sender, reason))
        return false;
    if (handshake->sender.id == 0)
        return error_set(reason, 0, "%s has no id", handshake->sender.name);
    if (hello->membership_index > 0)
        return membership_decode_formed(membership, &handshake->membership, reason);
    return hello->cluster_id != 0 || membership.size == 0 ||
           membership_decode(membership, &handshake->membership, reason);
}

static bool name_fits(const char *expected, const char *name)
{
    return expected[0] == '\0' || strcmp(expected, name) == 0;
}

static enum handshake_outcome check_hello(struct identity *identity, const Wire__Hello *hello,
                                          int dialled, struct handshake *handshake)
{
    if (!decode(hello, handshake))
        return HANDSHAKE_REJECTED;
    bool are_both_in = identity->cluster_id != 0 && hello->cluster_id != 0;
    if (!are_both_in && !name_fits(hello->peer_name, identity_self(identity)->name))
        return reject(handshake, "takes this node for another; check the peer addresses");
    if (!are_both_in && dialled != NO_PEER &&
        !name_fits(identity->peers[dialled].name, handshake->sender.name))
        return reject(handshake, "answers at another node's address; check the peer addresses");
    return identity->cluster_id != 0 ? check_as_member(identity, hello, dialled, handshake)
                                     : check_as_newcomer(identity, hello, dialled, handshake);
}

void handshake_check_hello(struct identity *identity, const Wire__Hello *hello, int dialled,
                           struct handshake *handshake)
{
    handshake->peer = handshake->former_peer = NO_PEER;
    handshake->support = version_support_from_wire(hello->support);
    handshake->is_outdated = handshake->is_duplicate = false;
    handshake->outcome = check_hello(identity, hello, dialled, handshake);
}
