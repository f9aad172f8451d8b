/* Decides when a node with a new directory bootstraps a cluster, joins one, or gives up.
 *
 * It listens for a while before it bootstraps: it may be a member whose disk was wiped, and whose
 * cluster is about to dial it. It also listens before it gives up: the member that turned it away
 * may not know yet that its former self has been removed, so only the latest membership that it
 * hears of counts. */
#pragma once

#include "replication/replica/core.h"

struct join {
    uint64_t bootstrap_ms;
    uint64_t remind_ms;

    uint64_t heard_index; /* of the latest membership that did not have this node */
    uint64_t give_up_ms;  /* NEVER unless that one leaves no room for it */
    struct error refusal;

    struct admission *admission; /* for the next turn */
};

void join_init(struct join *join, const struct core *core);
void join_release(struct join *join);

/* For a handshake that ends in ADMITTED, UNLISTED or TURNED_AWAY. */
void join_take_hello(struct join *join, const struct core *core, const Wire__Hello *hello,
                     const struct handshake *handshake);

/* Until the identity has a cluster id. Fails if the node must stop. */
bool join_turn(struct join *join, struct core *core, struct error *error);
