/* Writes an import's keys into a cluster, so that each appears whole or not at all.
 *
 * A value is built under a staging name, and a script then renames it and notes it in the
 * database's journal, a hash that lasts until the import is complete. That is how a later run tells
 * the keys that are finished from somebody else's. The journal also names the run that owns it, and
 * the one staging key that may be left if that run dies.
 *
 * Writes go in batches, each one transaction that is safe to send again. One is under way while the
 * next is being filled. */
#pragma once

#include "node/tools/import_keys.h"
#include "node/tools/login.h"

struct target_counts {
    uint64_t sorted_sets;
    uint64_t hashes;
    uint64_t finished_earlier;
    struct key_tally taken; /* somebody else's, and left as they were */
};

struct target;

/* Runs with the same `job` share their journals. */
struct target *target_open(const struct login *login, const char *address, struct slice job,
                           bool replaces, struct error *error);
void target_close(struct target *target); /* takes NULL too */
struct target_counts *target_counts(struct target *target);

/* Waits for the writes so far, and goes on in that database. */
bool target_select(struct target *target, unsigned database, bool *is_empty, struct error *error);

/* Takes out of the list the keys that exist, and counts them. */
bool target_sift(struct target *target, struct import_keys *keys, struct error *error);

/* Takes over the database's journal, and removes what an earlier run left half done. */
bool target_claim(struct target *target, struct error *error);

/* A value comes in any number of pieces, each of members and scores, or fields and values. Then it
 * is ended with its deadline in Unix milliseconds or 0, or it is dropped. */
bool target_add(struct target *target, const struct import_key *key, const redisReply *piece,
                struct error *error);
bool target_end_key(struct target *target, const struct import_key *key, int64_t deadline_ms,
                    struct error *error);
void target_drop_key(struct target *target);

/* Waits for the writes so far. */
bool target_settle(struct target *target, struct error *error);

/* Removes the journals. */
bool target_finish(struct target *target, struct error *error);
