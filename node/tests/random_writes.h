/* Random writes of every kind, on the keys k0 to k6 of two databases, with many tied scores. */
#pragma once

#include "node/tests/fake_cluster.h"

void send_random_writes(struct random *random, struct fake_client *client, uint64_t count);

/* Of the digest and of all that it leaves out. It also checks the totals against the structures. */
uint64_t hash_state(const struct keyspace *keyspace);
