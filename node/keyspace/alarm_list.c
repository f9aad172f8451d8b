#include "node/keyspace/alarm_list.h"

#include "node/keyspace/owner.h"
#include "node/keyspace/sorted_set.h"

#define ALARMS slice_of("alarms")

static void follow_first_alarm(struct database *parts, struct key *alarms)
{
    if (key_count(alarms) == 0) {
        database_remove(parts, alarms);
        return;
    }
    int64_t first_ms = (int64_t)zset_at(&alarms->zset, 0).score;
    if (first_ms != parts->next_deadline)
        database_set_deadline(parts, alarms, first_ms);
}

/* No limit refuses it, since the key's own size bounds it. */
static void put_alarm(struct database *database, const struct key *key, int64_t time_ms,
                      unsigned flags)
{
    struct database *parts = parts_database(database);
    bool begun = keyspace_begin_bounded(database->keyspace);
    struct key *alarms = database_find_stored(parts, ALARMS);
    if (alarms == NULL)
        alarms = database_add(parts, ALARMS, KEY_SORTED_SET);
    keyspace_spend_on(database->keyspace, 1, key_name(key).size);
    sorted_set_upsert(parts, alarms, key_name(key), (double)time_ms, flags);
    follow_first_alarm(parts, alarms);
    keyspace_end_bounded(database->keyspace, begun);
}

void alarm_hasten(struct database *database, const struct key *key, int64_t time_ms)
{
    put_alarm(database, key, time_ms, ZSET_LT);
}

void alarm_set_to(struct database *database, const struct key *key, int64_t time_ms)
{
    put_alarm(database, key, time_ms, 0);
}

void alarm_clear(struct database *database, struct slice name)
{
    struct database *parts = parts_database(database);
    struct key *alarms = database_find_stored(parts, ALARMS);
    if (alarms != NULL && sorted_set_remove(parts, alarms, name))
        follow_first_alarm(parts, alarms);
}

const struct zset *alarms_of(const struct database *database)
{
    return &database_find_stored(parts_database(database), ALARMS)->zset;
}
