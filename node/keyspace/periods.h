/* A board's periods. The key's own set is the current one, and each closed one that has members is
 * a part (parts.h). An empty board has nothing to close, so it needs no alarm and costs nothing
 * while it idles: its current period is worked out from the log time whenever somebody asks. */
#pragma once

#include "node/keyspace/parts.h"

struct period {
    int64_t number;
    int64_t start_ms;       /* 0 for the first period of a key that has no schedule */
    int64_t end_ms;         /* 0 if none is set */
    const struct key *rows; /* NULL for a period that is missing, of which only `number` is known */
};

/* By its number, or 0 for the current one, -1 for the one before, and so on. A plain set has only
 * period 1. */
struct period period_find(const struct database *database, const struct key *key, int64_t which);

/* The closed ones that are stored, oldest first. */
static inline struct part_list periods_closed(const struct database *database,
                                              const struct key *key)
{
    return parts_list(database, key_extras(key)->id, PART_PERIOD);
}

/* These free the key of a board, and return its successor. */

/* Closes the current period now, in O(1), and leaves any schedule as it is. Not for a window. */
struct key *period_close(struct database *database, struct key *key);

/* Gives it another cap and `keep_below`, and drops what those no longer allow. Closed periods keep
 * their members. */
struct key *board_alter(struct database *database, struct key *key, uint32_t cap,
                        int64_t keep_below);

/* Takes the member out of the closed periods, and returns whether any had it. It gives up once the
 * command's steps are spent, so the undo log must be open. */
bool periods_remove_member(struct database *database, struct key *key, struct slice member);

/* ---- For the primitives and the alarms ---- */

/* If the current period has reached its end, closes it and starts the one that holds the log time.
 * Otherwise it returns the key as it is. */
struct key *period_catch_up(struct database *database, struct key *key);
