/* The leader's stream of entries and commits to each peer.
 *
 * Raft asks for a range of entries, however large, and takes it as sent. A feed remembers the range
 * and turns it into messages as the link has room and the disk yields the entries. */
#pragma once

#include "replication/replica/pace.h"

struct feed {
    uint64_t term;
    struct log_position sent;
    uint64_t end_index;
    uint64_t due_ms;   /* of the unsent entries, for a peer that is not in every round */
    bool owes_message; /* even an empty one: a heartbeat */
    struct log_cursor cursor;

    uint64_t told_commit_index;
    uint64_t awaited_index;  /* the peer has a client waiting for this entry */
    uint64_t tell_commit_ms; /* 0 unless it is behind on commits */
};

struct feeds {
    struct feed to[PEERS_MAX];
};

void feeds_request(struct feeds *feeds, const struct core *core, int peer,
                   struct log_position previous, uint64_t count);

/* The entry at `index` holds the peer's own proposal, so it should hear of the commit at once. */
void feeds_note_awaited(struct feeds *feeds, int peer, uint64_t index);

void feeds_turn(struct feeds *feeds, struct core *core, const struct pace *pace);

/* The lowest index that a peer is likely to be sent soon. */
uint64_t feeds_wanted_index(const struct feeds *feeds, const struct core *core);

void feeds_release(struct feeds *feeds);
