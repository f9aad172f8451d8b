/* When a member may be replaced by a new node of its name, which has lost that member's directory.
 *
 * A replacement is one entry, which removes the old id and adds the new one without a vote. That is
 * safe at any time, like any change of one voter. The conditions are there so that it does no harm
 * when the new node is a mistake, or when many disks fail at once: a majority is healthy, no other
 * node is catching up, and no voter has had a link to the old id for a while. */
#pragma once

#include "replication/replica/core/core.h"

enum {
    REPLACEMENT_ABSENCE_MS = 10000
};

struct replacement {
    struct {
        uint64_t id;        /* of the node that the rest is about */
        uint64_t absent_ms; /* from when it counts as absent, unless it has a link */
        peer_set absent;    /* the members that it has reported so */
        uint64_t reported_ms;
    } of[PEERS_MAX];
    uint64_t new_until_ms;
};

/* This node has only just joined, so it has never had a link to those that it is about to learn of.
 */
void replacement_note_joined(struct replacement *replacement, const struct core *core);

void replacement_link_changed(struct replacement *replacement, const struct core *core, int peer);
void replacement_take_absences(struct replacement *replacement, const struct core *core, int peer,
                               const Wire__Absences *absences);

/* At each heartbeat: reports who is absent, and brings the identity's obstacles up to date. */
void replacement_review(struct replacement *replacement, struct core *core);

/* On the leader. `healthy` are the members that keep up with it. */
bool replacement_is_due(const struct replacement *replacement, const struct core *core,
                        const char *name, peer_set healthy, struct error *reason);

/* What the new node waits for, to follow "waiting for". It may have come from a peer. */
const char *obstacle_text(uint32_t obstacle);
