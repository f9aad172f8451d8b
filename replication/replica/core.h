/* What every part of a running replica works with. The parts (feeds, reads, snapshots and so on)
 * each keep their own state, and do not know of each other. */
#pragma once

#include "replication/links/links.h"
#include "replication/mail.h"
#include "replication/raft/consensus.h"

struct core {
    struct host *host;
    struct disk *disk;
    struct identity identity;
    struct journal journal;
    struct links *links;
    struct consensus *consensus; /* NULL until the cluster has formed */
    struct mail_queue outbox;
    struct alarm alarm;
};

#define FOR_EACH_PEER(core, peer)                                                                  \
    for (int(peer) = 0; (peer) < (core)->identity.membership.count; (peer)++)                      \
        if ((peer) != (core)->identity.self)

static inline const struct member *core_member(const struct core *core, int peer)
{
    return &core->identity.membership.members[peer];
}

static inline uint64_t core_term(const struct core *core)
{
    return core->journal.state.term;
}

static inline bool core_is_leader(const struct core *core)
{
    return consensus_role(core->consensus) == ROLE_LEADER;
}

static inline peer_set core_voters(const struct core *core)
{
    return membership_voters(&core->identity.membership);
}

static inline bool core_has_majority(const struct core *core, peer_set peers)
{
    peer_set voters = core_voters(core);
    return peer_set_size(peers & voters) > peer_set_size(voters) / 2;
}

static inline peer_set core_linked_peers(const struct core *core)
{
    peer_set linked = 0;
    FOR_EACH_PEER (core, peer)
        linked = peer_set_with(linked, peer, links_is_up(core->links, peer, LANE_RAFT));
    return linked;
}

static inline void core_send(struct core *core, int peer, const ProtobufCMessage *body)
{
    links_send(core->links, peer, LANE_RAFT, body);
}

static inline Wire__Commit commit_message(struct log_position position)
{
    return (Wire__Commit){PROTOBUF_C_MESSAGE_INIT(&wire__commit__descriptor), position.index,
                          position.term};
}

static inline struct log_position commit_position(const Wire__Commit *commit)
{
    return (struct log_position){commit->index, commit->term};
}
