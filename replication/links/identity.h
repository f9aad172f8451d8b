/* Who this node is, and which nodes it knows.
 *
 * Every data directory has a random node id, and a name counts only with its id. So a node that has
 * lost its disk, and with it the votes and entries that it promised to keep, cannot pass for its
 * old self.
 *
 * As in Raft, the membership in force is the log's last, committed or not. A node also keeps links
 * with members that its log does not name yet, since one of them may be its leader. */
#pragma once

#include "replication/cluster_version.h"
#include "replication/entry.h"
#include "replication/links/peer_set.h"
#include "replication/membership.h"
#include "replication/sighting.h"

/* What keeps a member from being replaced by a new node of its name. The values are sent to peers.
 */
enum obstacle {
    OBSTACLE_NO_MAJORITY = 0,
    OBSTACLE_RECENT_LINK = 1,
    OBSTACLE_ANOTHER_JOINS = 2,
    OBSTACLE_NONE = 3,
};

struct identity {
    uint64_t cluster_id; /* 0 until this node is in a cluster */
    uint64_t incarnation;
    uint64_t joined_index; /* of a committed membership that has this node */
    char leader_zone[NODE_NAME_MAX + 1];

    struct version_support support; /* this node's */
    uint32_t cluster_version;       /* the highest that its cluster is known to have reached */
    uint32_t founder_versions[PEERS_MAX]; /* the highest that each fellow founder agrees to */

    /* While it is in no cluster. */
    uint64_t former_id;  /* the member that it asks to replace, or 0 */
    bool is_damaged;     /* it still has the files of a former self */
    bool never_founds;   /* it knows that its cluster exists */
    bool heeds_any_dial; /* its contact is silent, so its cluster may have to find it */

    /* What a member's Hellos say, and what it checks those of others against. */
    enum obstacle obstacles[PEERS_MAX];
    struct voter_sighting sightings[SIGHTINGS_MAX];
    struct voter_sighting own_progress;

    /* peers[SELF] is this node as it would be listed, which the membership may not say yet. A place
     * with no name is the address through which it joins. */
    struct member peers[PEERS_MAX];
    peer_set known;
    peer_set members;
    peer_set voters;
    peer_set contacts; /* dialled in place of the members, until the log has this node in it */
    int last_place;

    /* Empty, at index 0, while the log has none. */
    struct membership latest;
    struct membership committed;
    struct log_position latest_at;
    uint64_t committed_index;
};

static inline const struct member *identity_self(const struct identity *identity)
{
    return &identity->peers[SELF];
}

static inline peer_set identity_peers_to_dial(const struct identity *identity)
{
    return (identity->contacts != 0 ? identity->contacts : identity->members) & ~peer_bit(SELF);
}

static inline bool identity_is_in_leader_zone(const struct identity *identity, int peer)
{
    return identity->leader_zone[0] != '\0' &&
           strcmp(identity->peers[peer].zone, identity->leader_zone) == 0;
}

/* Both return NO_PEER if there is none. */
int identity_find(const struct identity *identity, uint64_t id);
int identity_find_name(const struct identity *identity, const char *name);

/* Returns the member's place, which is a new one if it had none, or NO_PEER if the table is full.
 */
int identity_add_peer(struct identity *identity, const struct member *member);

/* Frees the places of all but this node, the members, the contacts and those `in_use`. */
void identity_forget_others(struct identity *identity, peer_set in_use);

/* Take note of the log's membership entries. */
bool identity_set_latest(struct identity *identity, const struct entry *entry, struct error *error);
bool identity_set_committed(struct identity *identity, const struct entry *entry,
                            struct error *error);

/* Whether a node that was a member at `joined_index` is known to have been removed since. */
bool identity_knows_removed(const struct identity *identity, uint64_t id, uint64_t joined_index);

/* The founders, as far as they are known. Fails if this node joins through a contact. */
bool identity_founders(const struct identity *identity, struct membership *founders);

uint64_t identity_cluster_id_of(struct slice first_membership);
