/* Everywhere in replication/, a "peer" is an index, or place, in this node's table of the nodes
 * that it knows (identity.h). A node keeps its index while members come and go. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    PEERS_MAX = 64,
    SELF = 0,
    NO_PEER = -1,
};

/* A bit for each peer. */
typedef uint64_t peer_set;

#define ALL_PEERS UINT64_MAX

static inline peer_set peer_bit(int peer)
{
    return (peer_set)1 << peer;
}

static inline bool peer_set_has(peer_set set, int peer)
{
    return (set & peer_bit(peer)) != 0;
}

static inline peer_set peer_set_with(peer_set set, int peer, bool is_in)
{
    return is_in ? set | peer_bit(peer) : set & ~peer_bit(peer);
}

static inline int peer_set_size(peer_set set)
{
    return __builtin_popcountll(set);
}

/* NO_PEER if it is empty. */
static inline int peer_set_first(peer_set set)
{
    return set == 0 ? NO_PEER : __builtin_ctzll(set);
}

static inline bool peer_set_is_majority(peer_set set, peer_set voters)
{
    return peer_set_size(set & voters) > peer_set_size(voters) / 2;
}

/* `set` is read anew in each round. */
#define FOR_EACH_IN(set, peer)                                                                     \
    for (int(peer) = peer_set_first(set); (peer) != NO_PEER;                                       \
         (peer) = peer_set_first((set) & (ALL_PEERS - 1) << (peer)))
