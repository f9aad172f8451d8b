/* The turn. It looks only at the clients to which something has happened. */
#include <stdlib.h>
#include <sys/param.h>

#include "node/sentinel/subscriptions.h"
#include "node/session/state.h"
#include "replication/io/alarm.h"

static void announce(struct announcer *announcer, const char *channel, const char *message)
{
    subscriptions_publish(CONTAINER_OF(announcer, struct sessions, announcer)->instance, channel,
                          message);
}

struct sessions *sessions_create(struct instance *instance, uint64_t request_timeout_ms)
{
    struct sessions *sessions = must_calloc(1, sizeof *sessions);
    sessions->instance = instance;
    sessions->round.failed = sessions_end_round;
    sessions->request_timeout_ms = request_timeout_ms;
    sessions->window.instance = instance;
    TAILQ_INIT(&sessions->awake);
    TAILQ_INIT(&sessions->crowded);
    TAILQ_INIT(&sessions->stalled);
    TAILQ_INIT(&sessions->spare_segments);
    waiters_init(&sessions->waiters);
    sessions->announcer.announce = announce;
    instance->services = &sessions->services;
    TAILQ_INIT(&instance->connections);
    instance->report_connection = client_report;
    instance->wake_connection = client_wake_connection;
    instance->resume_connection = client_resume_after_job;
    return sessions;
}

void sessions_start(struct sessions *sessions)
{
    struct instance *instance = sessions->instance;
    sessions->waiters.queues.seed = instance->host->random(instance->host);
    instance->keyspace->observer = &sessions->waiters.observer;
}

void sessions_destroy(struct sessions *sessions)
{
    waiters_release(sessions);
    while (!LIST_EMPTY(&sessions->clients))
        client_free(LIST_FIRST(&sessions->clients));
    while (!LIST_EMPTY(&sessions->batches))
        batch_free(LIST_FIRST(&sessions->batches));
    for (struct segment *next, *spare = TAILQ_FIRST(&sessions->spare_segments); spare != NULL;
         spare = next) {
        next = TAILQ_NEXT(spare, in_client);
        free(spare);
    }
    buffer_release(&sessions->proposal);
    buffer_release(&sessions->translation);
    window_release(&sessions->window);
    resp_command_release(&sessions->parsed);
    pool_release(&sessions->pool);
    free(sessions);
}

static void answer_decided_segments(struct sessions *sessions)
{
    for (struct client *client = TAILQ_FIRST(&sessions->awake); client != NULL;
         client = TAILQ_NEXT(client, in_awake))
        segments_answer(client, true);
    segments_drain(sessions);
}

static uint64_t waited_for_room_ms(const struct client *client)
{
    return applier_waiting_clock_ms(client->sessions->instance->applier) - client->crowded_since_ms;
}

/* A write that was proposed with hardly any time left would get TIMEOUT, which says less. */
static uint64_t patience_for_room_ms(const struct client *client)
{
    uint64_t limit_ms = client->sessions->request_timeout_ms * ROOM_WAIT_PERCENT / 100;
    return limit_ms - MIN(waited_for_room_ms(client), limit_ms);
}

/* Those that have waited for room go first, in order, or give up. */
static void release_crowded(struct sessions *sessions)
{
    struct client *client;
    while ((client = TAILQ_FIRST(&sessions->crowded)) != NULL) {
        if (sessions->refusing || patience_for_room_ms(client) == 0) {
            intake_mark_overdue(client);
            continue;
        }
        batches_set_waited(sessions, waited_for_room_ms(client));
        if (!applier_has_room(sessions->instance->applier))
            break;
        segments_retire(client);
        intake_run(client);
        client->taken_in_turn = sessions->turn;
        client_wake(client);
    }
    batches_set_waited(sessions, 0);
}

static void take_new_commands(struct sessions *sessions)
{
    release_crowded(sessions);
    for (struct client *client = TAILQ_FIRST(&sessions->awake); client != NULL;
         client = TAILQ_NEXT(client, in_awake)) {
        segments_retire(client);
        if (client->hold != HOLD_ROOM && client->taken_in_turn != sessions->turn)
            intake_run(client);
    }
    batches_submit(sessions);
}

/* Reads that need no barrier are answered in the turn that took them, but through the window. */
static void answer_ready_reads(struct sessions *sessions)
{
    if (!sessions->has_ready_reads)
        return;
    sessions->has_ready_reads = false;
    answer_decided_segments(sessions);
    for (struct client *client = TAILQ_FIRST(&sessions->awake); client != NULL;
         client = TAILQ_NEXT(client, in_awake)) {
        const struct segment *first = TAILQ_FIRST(&client->segments);
        bool was_answered = first != NULL && first->answered_bytes == first->steps.size;
        segments_retire(client);
        if (was_answered && client->hold == HOLD_UNANSWERED)
            client_set_hold(client, HOLD_TURN);
    }
}

/* A flush may wake its client again, for the next turn. */
static void flush_awake(struct sessions *sessions)
{
    struct client *client = TAILQ_FIRST(&sessions->awake);
    TAILQ_INIT(&sessions->awake);
    while (client != NULL) {
        struct client *next = TAILQ_NEXT(client, in_awake);
        client->awake = false;
        client_flush(client);
        client = next;
    }
}

static void break_deadlocks(struct sessions *sessions)
{
    for (struct client *client = TAILQ_FIRST(&sessions->stalled);
         client != NULL && sessions->now_ms >= client->stalled_since_ms + DEADLOCK_MS;
         client = TAILQ_NEXT(client, in_stalled))
        intake_refuse_rest(client, "ERR 64 MB of replies are unread and 128 MB of commands wait "
                                   "behind them; the rest of this pipeline did not take effect");
}

static void wake_by(struct sessions *sessions, uint64_t time_ms)
{
    if (time_ms != NEVER)
        applier_wake_within(sessions->instance->applier,
                            MAX(time_ms, sessions->now_ms) - sessions->now_ms);
}

void sessions_end_turn(struct sessions *sessions)
{
    struct host *host = sessions->instance->host;
    sessions->turn++;
    sessions->now_ms = host->monotonic_ms(host);
    sessions->wall_ms = host->wall_ms(host);

    break_deadlocks(sessions);
    answer_decided_segments(sessions);
    waiters_turn(sessions);
    index_waits_turn(sessions);
    services_update(&sessions->services, applier_status(sessions->instance->applier),
                    sessions->now_ms, &sessions->announcer);
    take_new_commands(sessions);
    answer_ready_reads(sessions);
    flush_awake(sessions);
    clients_evict(sessions);

    if (sessions->proposal_batch != NULL)
        wake_by(sessions, sessions->gather_until_ms);
    if (sessions->services.grace_end_ms != 0)
        wake_by(sessions, sessions->services.grace_end_ms);
    wake_by(sessions, sessions->index_waits.first.deadline_ms);
    if (!sessions->refusing)
        wake_by(sessions, freshness_next_barrier_ms(&sessions->freshness, sessions->instance,
                                                    sessions->now_ms));
    if (!TAILQ_EMPTY(&sessions->awake))
        wake_by(sessions, 0);
    if (!TAILQ_EMPTY(&sessions->crowded))
        wake_by(sessions, sessions->now_ms + patience_for_room_ms(TAILQ_FIRST(&sessions->crowded)));
    if (!TAILQ_EMPTY(&sessions->stalled))
        wake_by(sessions, TAILQ_FIRST(&sessions->stalled)->stalled_since_ms + DEADLOCK_MS);
}

void sessions_note_caught_up(struct sessions *sessions)
{
    freshness_confirm(&sessions->freshness, 0);
}

void sessions_note_broken(struct sessions *sessions)
{
    sessions->broken = sessions->refusing = true;
}

void sessions_refuse_new_work(struct sessions *sessions)
{
    sessions->refusing = true;
    batches_submit(sessions);
}

void sessions_finish(struct sessions *sessions)
{
    sessions->refusing = true;
    sessions->finished = true;
    index_waits_turn(sessions);
    for (struct client *client = LIST_FIRST(&sessions->clients); client != NULL;
         client = LIST_NEXT(client, in_sessions)) {
        segments_answer(client, false);
        segments_drain(sessions);
        if (client->waiter != NULL)
            waiters_turn(sessions);
        segments_retire(client);
        do
            intake_run(client);
        while (client->hold == HOLD_TURN);
        client_drop_input(client);
        client_wake(client);
    }
    flush_awake(sessions);
}
