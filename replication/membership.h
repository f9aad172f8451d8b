/* Who is in the cluster. Everywhere in replication/, a "peer" is an index into `members`. */
#pragma once

#include <stdint.h>

#include "proto/base/buffer.h"
#include "proto/base/error.h"
#include "replication/storage/store.h"

enum {
    MEMBERS_MAX = 32,
    PEER_ADDRESS_MAX = 263,
    NO_PEER = -1,
};

struct member {
    uint64_t id; /* 0 for a founder that has not been heard from */
    char name[NODE_NAME_MAX + 1];
    char address[PEER_ADDRESS_MAX + 1]; /* empty for a lone node that does not listen for peers */
    bool voter;
};

struct membership {
    int count;
    struct member members[MEMBERS_MAX]; /* in order of name */
};

/* A bit for each peer. */
typedef uint32_t peer_set;

#define ALL_PEERS UINT32_MAX

static inline peer_set peer_bit(int peer)
{
    return (peer_set)1 << peer;
}

static inline peer_set peer_set_with(peer_set set, int peer, bool is_in)
{
    return is_in ? set | peer_bit(peer) : set & ~peer_bit(peer);
}

static inline int peer_set_size(peer_set set)
{
    return __builtin_popcount(set);
}

/* NO_PEER if it is empty. */
static inline int peer_set_first(peer_set set)
{
    return __builtin_ffs((int)set) - 1;
}

/* `set` is read anew in each round. */
#define FOR_EACH_IN(set, peer)                                                                     \
    for (int(peer) = peer_set_first(set); (peer) != NO_PEER;                                       \
         (peer) = peer_set_first((set) & (ALL_PEERS - 1) << (peer)))

/* Names and addresses come from flags and from peers, and go to logs, so they must be plain. */
bool member_name_check(const char *name, struct error *error);
bool membership_add(struct membership *membership, uint64_t id, const char *name,
                    const char *address, bool voter, struct error *error);

int membership_find_name(const struct membership *membership, const char *name);
int membership_find_id(const struct membership *membership, uint64_t id);
peer_set membership_voters(const struct membership *membership);

void membership_encode(const struct membership *membership, struct buffer *out);
bool membership_decode(struct slice bytes, struct membership *membership, struct error *error);
