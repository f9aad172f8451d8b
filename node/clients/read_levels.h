/* The commands with which a client trades freshness for speed, and carries what it has seen from
 * one node to another. */
#pragma once

#include "node/clients/connection.h"

/* The connections in a RAFT WAIT. One free() releases it. */
struct index_waits *index_waits_create(void);

/* Answers each that is over. */
void index_waits_turn(struct instance *instance);

/* When the next one times out, or NEVER. */
uint64_t index_waits_next_ms(const struct index_waits *waits);

/* One of them may have closed. */
void index_waits_look_again(struct index_waits *waits);
