#include "replication/links/identity.h"

#include <xxhash.h>

int identity_find(const struct identity *identity, uint64_t id)
{
    FOR_EACH_IN (identity->known, peer) {
        if (id != 0 && identity->peers[peer].id == id)
            return peer;
    }
    return NO_PEER;
}

int identity_find_name(const struct identity *identity, const char *name)
{
    FOR_EACH_IN (identity->known, peer) {
        if (strcmp(identity->peers[peer].name, name) == 0)
            return peer;
    }
    return NO_PEER;
}

/* Places are taken in turn, so that what was noted about a node has long been stale when another
 * gets its place. */
int identity_add_peer(struct identity *identity, const struct member *member)
{
    int peer = identity_find(identity, member->id);
    if (peer != NO_PEER || identity->known == ALL_PEERS)
        return peer;
    do
        identity->last_place = (identity->last_place + 1) % PEERS_MAX;
    while (peer_set_has(identity->known, identity->last_place));
    identity->known |= peer_bit(identity->last_place);
    identity->peers[identity->last_place] = *member;
    return identity->last_place;
}

void identity_forget_others(struct identity *identity, peer_set in_use)
{
    identity->known &= peer_bit(SELF) | identity->members | identity->contacts | in_use;
}

bool identity_set_latest(struct identity *identity, const struct entry *entry, struct error *error)
{
    identity->latest_at = (struct log_position){entry->index, entry->term};
    identity->members = identity->voters = 0;
    if (entry->index >= identity->joined_index)
        identity->contacts = 0;
    if (!membership_decode_formed(entry_payload(entry), &identity->latest, error))
        return false;
    for (int i = 0; i < identity->latest.count; i++) {
        const struct member *member = &identity->latest.members[i];
        int peer = identity_add_peer(identity, member);
        if (peer == NO_PEER)
            return error_set(error, 0, "more than %d nodes are in touch with this one", PEERS_MAX);
        if (peer != SELF && !peer_set_has(identity->contacts, peer))
            identity->peers[peer] = *member;
        identity->members |= peer_bit(peer);
        identity->voters = peer_set_with(identity->voters, peer, member->role == MEMBER_VOTER);
    }
    return true;
}

bool identity_set_committed(struct identity *identity, const struct entry *entry,
                            struct error *error)
{
    identity->committed_index = entry->index;
    return membership_decode_formed(entry_payload(entry), &identity->committed, error);
}

bool identity_knows_removed(const struct identity *identity, uint64_t id, uint64_t joined_index)
{
    return identity->committed_index > joined_index &&
           membership_find_id(&identity->committed, id) == NULL;
}

bool identity_founders(const struct identity *identity, struct membership *founders)
{
    struct error unused;
    membership_clear(founders);
    FOR_EACH_IN (identity->known, peer) {
        if (identity->peers[peer].name[0] == '\0')
            return false;
        membership_add(founders, &identity->peers[peer], &unused);
    }
    return true;
}

uint64_t identity_cluster_id_of(struct slice first_membership)
{
    return XXH3_64bits(first_membership.data, first_membership.size) | 1;
}
