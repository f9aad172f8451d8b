/* Holds back what a node must not say until its term and vote are durable: after a crash it could
 * vote again in the same term. All else goes out meanwhile, so that a node with a slow or hung disk
 * keeps its links, forwards its clients' commands and can say what is wrong with it. */
#pragma once

#include "replication/replica/core/core.h"

/* The latest of each kind for each peer. A term of 0 means none. */
struct vote_gate {
    Wire__VoteRequest requests[PEERS_MAX];
    Wire__VoteResult results[PEERS_MAX];
    uint64_t peer_ids[PEERS_MAX];
    peer_set waiting;
};

/* For what consensus_output.send is given. */
void vote_gate_send(struct vote_gate *gate, struct core *core, int peer,
                    const ProtobufCMessage *body);

void vote_gate_turn(struct vote_gate *gate, struct core *core);
