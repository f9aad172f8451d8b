/* Decides when a node with a new directory founds a cluster, enters one, or gives up.
 *
 * It does the first and the last only after it has listened for a while. It may be a member with
 * its disk wiped, whose cluster is about to dial it. And whoever turns it away may not know yet
 * that its old self has been removed, so the latest membership that it hears of counts. */
#pragma once

#include "replication/replica/core.h"

struct entrance {
    uint64_t found_ms;
    uint64_t remind_ms;

    uint64_t heard_index; /* of the latest membership that did not have this node */
    uint64_t give_up_ms;  /* NEVER unless that one leaves no room for it */
    struct error refusal;

    struct admission *admission; /* for the next turn */
};

void entrance_init(struct entrance *entrance, const struct core *core);
void entrance_release(struct entrance *entrance);

/* For the verdicts ADMITTED, UNLISTED and TURNED_AWAY. */
void entrance_hear(struct entrance *entrance, const struct core *core, const Wire__Hello *hello,
                   const struct judgement *judgement);

/* Until the identity has a cluster id. Fails if the node must stop. */
bool entrance_turn(struct entrance *entrance, struct core *core, struct error *error);
