/* Each database's alarms are one hidden sorted set of key names, scored by a time that is no later
 * than their next work. That set's own deadline is its lowest score, so whatever waits for keys to
 * expire waits for alarms too. */
#pragma once

#include <sys/param.h>

#include "node/keyspace/keyspace.h"

/* Times up to this, and well beyond, are exact as scores. */
#define ALARM_MAX_MS (INT64_C(1) << 52)

static inline int64_t alarm_time_ms(const struct keyspace *keyspace)
{
    return MIN(keyspace->time_ms, ALARM_MAX_MS);
}

/* The key has work at that time. */
void alarm_hasten(struct database *database, const struct key *key, int64_t time_ms);

void alarm_set_to(struct database *database, const struct key *key, int64_t time_ms);
void alarm_clear(struct database *database, struct slice name);

/* A database must have some. */
const struct zset *alarms_of(const struct database *database);
