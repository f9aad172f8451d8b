/* Gathers the bursts of all clients into two batches, one for a read index and one for a proposal,
 * and decides their fate when replication has answered. */
#pragma once

#include "node/clients/answers.h"

struct batches *batches_create(struct instance *instance, struct answers *answers);

/* Also frees those that are open, as after a simulated crash. */
void batches_destroy(struct batches *batches);

/* Call this before opening a burst, since a proposal takes only one from each client. */
void batches_make_way(struct batches *batches, const struct pipeline *pipeline);

/* Where the writes of the open burst go. */
struct buffer *batches_writes(struct batches *batches);

/* Puts a complete burst into the batch that it needs. */
void batches_add(struct batches *batches, struct burst *burst);

/* The bursts that are added from now on have waited this long for room. */
void batches_set_waited(struct batches *batches, uint64_t waited_ms);

/* Hands what has been gathered to replication, and a read index if freshness asks for one. A small
 * proposal may stay behind. Returns the time by which to call it again. */
uint64_t batches_submit(struct batches *batches);

/* Each of these says whether that has happened since it was last called. */
bool batches_take_failure(struct batches *batches);
bool batches_take_ready_reads(struct batches *batches); /* a burst needed no batch */
