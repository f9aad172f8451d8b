/* Changes to a key's sorted set, which also keep the digest. Read the set through zset.h. */
#pragma once

#include "node/keyspace/keyspace.h"

/* As zset_upsert(). */
struct zset_change sorted_set_upsert(struct database *database, struct key *key,
                                     struct slice member, double score, unsigned flags);

/* Returns false if the member is absent. */
bool sorted_set_remove(struct database *database, struct key *key, struct slice member);

/* If that is the whole set, it removes the key, in O(1). */
void sorted_set_remove_interval(struct database *database, struct key *key,
                                struct zset_interval interval);

/* Replaces whatever is at `name`, and its expiry, by a set that was built on the keyspace's
 * context. An empty set only removes the key. */
void sorted_set_store(struct database *database, struct slice name, struct zset set);

/* Ends a command that may have emptied the set: no key holds an empty one. */
void sorted_set_drop_if_empty(struct database *database, struct key *key);
