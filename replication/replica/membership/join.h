/* Decides when a node with a new directory bootstraps a cluster, joins one, or gives up.
 *
 * It does the first and the last only after it has listened for a while. It may be a member with
 * its disk wiped, whose cluster is about to dial it. And whoever turns it away may not know yet
 * that its old self has been removed, so the latest membership that it hears of counts. */
#pragma once

#include "replication/replica/core.h"

struct join {
    uint64_t found_ms;
    uint64_t remind_ms;

    uint64_t heard_index; /* of the latest membership that did not have this node */
    uint64_t give_up_ms;  /* NEVER unless that one leaves no room for it */
    struct error refusal;

    struct admission *admission; /* for the next turn */
};

void join_init(struct join *join, const struct core *core);
void join_release(struct join *join);

/* For a handshake that ends in ADMITTED, UNLISTED and TURNED_AWAY. */
void join_take_hello(struct join *join, const struct core *core, const Wire__Hello *hello,
                     const struct handshake *handshake);

/* Until the identity has a cluster id. Fails if the node must stop. */
bool join_turn(struct join *join, struct core *core, struct error *error);
