/* The mark on a directory that must not be run again. The node heeds no peer from the moment that
 * it is marked, and stops once the mark is on disk. */
#pragma once

#include "replication/replica/core/core.h"

/* The first mark counts. */
void divergence_mark(struct core *core, enum divergence divergence, uint64_t index);

/* Whether the node may give its files up for a majority's. */
bool divergence_is_repairable(const struct store_state *state);

/* Fails if the directory has been marked: with the code EBADMSG if that is repairable. */
bool divergence_check_directory(const struct store_state *state, const struct disk *disk,
                                struct error *error);
