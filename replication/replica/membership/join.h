/* Decides when a node with a new directory bootstraps a cluster, joins one, or gives up.
 *
 * It may be a member whose disk was wiped. So it listens for a while before it bootstraps, as its
 * cluster may be about to dial it. A lone node has no fellow founder to tell it otherwise, so if it
 * can have peers it also needs the operator's word, from `rankd init`.
 *
 * It listens before it gives up, too: the member that turned it away may be behind, so only the
 * latest membership that it hears of counts. */
#pragma once

#include "replication/replica/membership/repair.h"

/* The committed membership in which this node has found itself. */
struct admission {
    uint64_t cluster_id; /* 0 until there is one */
    uint64_t index;
    uint32_t version;
    struct membership membership;
};

struct join {
    struct repair repair;
    bool lacks_init;
    uint64_t bootstrap_ms;
    uint64_t remind_ms;

    uint64_t heard_index; /* of the latest membership that did not have this node */
    uint32_t heard_version;
    uint64_t heard_ms;   /* or of its start */
    uint64_t give_up_ms; /* NEVER unless that one leaves no room for it */
    struct error refusal;

    uint64_t name_holder; /* the id under which it has this node's name, or 0 */
    uint32_t obstacle;
    const char *told_obstacle;
    uint64_t tell_ms;

    struct admission admission; /* for the next turn */
};

/* Once the repair has opened the journal, and the identity is loaded. */
void join_init(struct join *join, const struct core *core, const struct raft_node_options *options);

/* For a handshake that ends in ADMITTED, UNLISTED, NAME_HELD or TURNED_AWAY. */
void join_take_hello(struct join *join, const struct core *core, const Wire__Hello *hello,
                     const struct handshake *handshake);

/* Until the identity has a cluster id. Fails if the node must stop. */
bool join_turn(struct join *join, struct core *core, struct error *error);
