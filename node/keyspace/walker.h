/* Saves the keyspace as a snapshot's records, a step at a time, while it goes on changing.
 *
 * The walk goes through each database's table in the order of a scan. It saves small keys as it
 * meets them and large ones afterwards, resuming inside a value, so no step is long. A change to
 * something that has been saved is added to the same stream, as its effect; a change ahead needs
 * nothing. So the records give the keyspace as it is when the walk ends, and nothing is ever
 * copied. Progress belongs to a value, not to its name: no rename restarts a walk.
 *
 * The digest is computed afresh on the way. A walk fails if that is not the one kept, which means
 * that the data was damaged in memory. */
#pragma once

#include "node/keyspace/keyspace.h"
#include "proto/base/error.h"

/* For it to see changes, make it the keyspace's `walker`. Between steps, while no undo log is open,
 * the caller may take records out of `out`. Changes that find over `max_bytes` there end the walk
 * with SAVE_OVERFLOWED. */
struct walker *walker_create(const struct keyspace *keyspace, struct record_list *out,
                             size_t max_bytes);
void walker_destroy(struct walker *walker);

/* Adds about that many bytes. Call it between entries. */
enum save_result walker_step(struct walker *walker, size_t bytes, struct error *error);

/* A whole walk at once. */
bool records_save(const struct keyspace *keyspace, record_consumer *consume, void *argument,
                  struct error *error);
