/* Compares this node's data with the others', by their digests at one log index. A node that
 * differs from a majority of the voters, who agree among themselves, marks its directory for
 * repair: its snapshot may hold the same difference. An idle log causes no messages. */
#pragma once

#include "replication/replica/core/core.h"

struct consistency_check {
    /* The digests after the last entries applied, as an array of uint64_t. */
    struct buffer digests;
    uint64_t first_index;

    struct {
        uint64_t index; /* 0 between rounds */
        uint64_t end_ms;
        peer_set reported;
        uint64_t digests[PEERS_MAX];
    } round;
    uint64_t agreed_index;
    uint64_t ask_ms;
    uint64_t warn_ms;
};

/* The applier's digests, from the entry at `first_index` on. */
void consistency_check_take_digests(struct consistency_check *check, uint64_t first_index,
                                    struct slice digests);

void consistency_check_answer_query(const struct consistency_check *check, struct core *core,
                                    int peer, const Wire__DigestQuery *query);
void consistency_check_take_report(struct consistency_check *check, int peer,
                                   const Wire__DigestReport *report);
void consistency_check_turn(struct consistency_check *check, struct core *core);
