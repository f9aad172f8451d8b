#include "node/clients/backlogs.h"

#include <sys/param.h>

#include "node/commands/table.h"
#include "node/keyspace/alarms.h"
#include "replication/io/alarm.h"

enum {
    /* In members. A few writes that are on their way may meet the first. Those to many keys could
     * add up, so once it is known to be overdue, the second is enough. */
    LARGE_BACKLOG = 4096,
    LARGE_OVERDUE_BACKLOG = 256,

    /* A write may be stamped later than it was proposed, so the wait starts early, by about as long
     * as doing all the work at once would stop the node. */
    MEMBERS_PER_MS = 1024,
    MAX_LEAD_MS = 250,

    /* A pause is a millisecond longer for each of these, so that trying again takes little time. */
    BYTES_PER_MS = 64 << 10,
    PAUSES_PER_MS = 128,

    MAX_CATCH_UP_BYTES = 1 << 20,
};

/* ---- What is ahead ---- */

static int64_t longest_lead_ms(const struct instance *instance)
{
    return (int64_t)MIN(instance->request_timeout_ms / 4, MAX_LEAD_MS);
}

/* No proposal of this turn that the node still waits for has a later stamp. */
static int64_t latest_stamp_ms(const struct instance *instance)
{
    return instance->backlogs.time_ms + (int64_t)instance->request_timeout_ms + CLOCK_TOLERANCE_MS;
}

static void look_ahead(struct instance *instance)
{
    struct backlogs *backlogs = &instance->backlogs;
    const struct keyspace *keyspace = instance->keyspace;
    backlogs->has_work_ahead = backlogs->may_be_large = false;
    if (keyspace->used_databases >> FIRST_PARTS_DATABASE == 0 ||
        applier_is_loading(instance->applier))
        return;
    struct time_stamp stamp =
        cluster_time_at(applier_status(instance->applier)->time, instance->now_ms);
    backlogs->time_ms = MAX(MIN(stamp.time_ms, ALARM_MAX_MS), alarm_time_ms(keyspace));
    backlogs->has_work_ahead = alarms_first_ms(keyspace) <= latest_stamp_ms(instance);
    backlogs->may_be_large =
        backlogs->has_work_ahead &&
        alarms_bound_backlog(keyspace, backlogs->time_ms + longest_lead_ms(instance)) >=
            LARGE_OVERDUE_BACKLOG;
}

bool backlog_is_in_way(const struct database *database, const struct key *key,
                       const struct instance *instance, int64_t *horizon_ms)
{
    if (key == NULL || !key_has_parts(key))
        return false;
    int64_t now_ms = instance->backlogs.time_ms, lead_ms = longest_lead_ms(instance);
    size_t most = key_backlog(database, key, now_ms + lead_ms);
    if (most < LARGE_OVERDUE_BACKLOG)
        return false;
    int64_t time_ms = now_ms + MIN(lead_ms, (int64_t)(most / MEMBERS_PER_MS));
    if (*horizon_ms != 0)
        time_ms = MIN(time_ms, *horizon_ms);
    if (key_backlog(database, key, time_ms) < LARGE_BACKLOG &&
        key_backlog(database, key, database->keyspace->time_ms) < LARGE_OVERDUE_BACKLOG)
        return false;
    *horizon_ms = time_ms;
    return true;
}

static bool is_in_way_of_keys(const struct call *call, const struct instance *instance,
                              int64_t *horizon_ms)
{
    struct call inner;
    struct error unused;
    if (call->command->keys.wrapped_at != NULL) {
        if (!call_unwrap(call, &inner, &unused))
            return false;
        call = &inner;
    }
    for (size_t at = 0; (at = call_next_key(call, at)) != 0;) {
        const struct key *key = database_find(call->database, call->argv[at]);
        if (backlog_is_in_way(call->database, key, instance, horizon_ms))
            return true;
    }
    return false;
}

bool backlog_is_in_way_of(const struct call *call, const struct connection *connection,
                          int64_t *horizon_ms)
{
    const struct instance *instance = connection->instance;
    if ((call->command->flags & COMMAND_EXEC) == 0)
        return is_in_way_of_keys(call, instance, horizon_ms);

    struct unpacker steps = unpacker_of(buffer_slice(&connection->transaction.steps.bytes));
    struct unpacker writes = unpacker_of(buffer_slice(&connection->transaction.writes));
    struct buffer argument_list = {0};
    bool is_in_way = false;
    while (steps.left > 0 && !is_in_way) {
        struct call queued = {.context = call->context};
        queued.command = steps_take(&steps, &queued, instance->keyspace, &argument_list).command;
        if ((queued.command->flags & COMMAND_WRITE) != 0)
            call_decode(&queued, instance->keyspace, &argument_list, &writes, &(uint64_t){0});
        is_in_way = is_in_way_of_keys(&queued, instance, horizon_ms);
    }
    buffer_release(&argument_list);
    return is_in_way;
}

/* ---- Catching up for reads ---- */

struct naming {
    struct instance *instance;
    struct buffer *catch_ups;
    const struct key *last;
    struct buffer argument_list;
};

static void name_keys_of_call(struct naming *naming, const struct call *call)
{
    for (size_t at = 0; (at = call_next_key(call, at)) != 0;) {
        const struct key *key = database_find(call->database, call->argv[at]);
        if (key == NULL || key == naming->last ||
            !key_is_overdue(call->database, key, latest_stamp_ms(naming->instance)) ||
            naming->catch_ups->size >= MAX_CATCH_UP_BYTES)
            continue;
        catch_ups_add(naming->catch_ups, call->database, call->argv[at]);
        naming->last = key;
    }
}

static void name_keys_of_burst(struct naming *naming, const struct burst *burst)
{
    struct unpacker steps = unpacker_of(buffer_slice(&burst->steps.bytes));
    unpack_raw(&steps, burst->answered_bytes);
    while (steps.left > 0) {
        struct call call;
        call.command =
            steps_take(&steps, &call, naming->instance->keyspace, &naming->argument_list).command;
        call.context = &naming->instance->context;
        if ((call.command->flags & COMMAND_WRITE) == 0)
            name_keys_of_call(naming, &call);
    }
}

/* Earlier reads that wait for no proposal of their own may have to run in this one. */
void backlog_name_keys(const struct burst *burst, struct buffer *catch_ups)
{
    struct naming naming = {burst->pipeline->connection->instance, catch_ups, NULL, {0}};
    do {
        name_keys_of_burst(&naming, burst);
        burst = TAILQ_PREV(burst, burst_queue, in_pipeline);
    } while (burst != NULL && (burst->need != NEEDS_PROPOSAL || burst->fate != FATE_PENDING));
    buffer_release(&naming.argument_list);
}

/* ---- Pauses ---- */

bool backlogs_are_worth_waiting_for(struct instance *instance)
{
    struct backlogs *backlogs = &instance->backlogs;
    uint64_t index = applier_status(instance->applier)->applied_index;
    uint64_t now_ms = applier_waiting_clock_ms(instance->applier);
    if (index != backlogs->seen_index || backlogs->seen_ms == 0) {
        backlogs->seen_index = index;
        backlogs->seen_ms = now_ms;
    }
    return !instance->refusing &&
           now_ms - backlogs->seen_ms < instance->request_timeout_ms * ROOM_WAIT_PERCENT / 100;
}

void backlog_pause(struct connection *connection, size_t bytes, bool holds_answers)
{
    struct backlogs *backlogs = &connection->instance->backlogs;
    struct pause *pause = &connection->pause;
    backlog_end_pause(connection);
    LIST_INSERT_HEAD(&backlogs->paused, connection, pause.siblings);
    pause->holds_answers = holds_answers;
    pause->until_ms = connection->instance->now_ms + 1 + bytes / BYTES_PER_MS +
                      backlogs->paused_count++ / PAUSES_PER_MS;
    if (backlogs->paused_count == 1 || pause->until_ms < backlogs->next_ms)
        backlogs->next_ms = pause->until_ms;
}

void backlog_end_pause(struct connection *connection)
{
    if (connection->pause.until_ms == 0)
        return;
    LIST_REMOVE(connection, pause.siblings);
    connection->instance->backlogs.paused_count--;
    connection->pause = (struct pause){0};
}

void backlogs_turn(struct instance *instance)
{
    look_ahead(instance);
    if (backlogs_next_ms(instance) > instance->now_ms && !instance->refusing)
        return;
    struct alarm alarm = {instance->now_ms, NEVER};
    for (struct connection *next, *each = LIST_FIRST(&instance->backlogs.paused); each != NULL;
         each = next) {
        next = LIST_NEXT(each, pause.siblings);
        if (instance->refusing || alarm_due(&alarm, each->pause.until_ms)) {
            backlog_end_pause(each);
            connection_wake(each);
        }
    }
    instance->backlogs.next_ms = alarm.next_ms;
}

uint64_t backlogs_next_ms(const struct instance *instance)
{
    return instance->backlogs.paused_count > 0 ? instance->backlogs.next_ms : NEVER;
}
