/* One client's bytes, in and out, and its lifetime. A client outlives its link for as long as a
 * batch or a snapshot refers to it. */
#include <stdlib.h>

#include "node/commands/raft.h"
#include "node/commands/snapshot_fetch.h"
#include "node/commands/transaction.h"
#include "node/session/state.h"

void client_wake(struct client *client)
{
    if (!client->awake)
        TAILQ_INSERT_TAIL(&client->sessions->awake, client, in_awake);
    client->awake = true;
}

void client_set_hold(struct client *client, enum hold hold)
{
    struct sessions *sessions = client->sessions;
    if (client->hold == HOLD_ROOM)
        TAILQ_REMOVE(&sessions->crowded, client, in_crowded);
    client->hold = hold;
    if (hold == HOLD_ROOM) {
        client->crowded_since_ms = applier_waiting_clock_ms(sessions->instance->applier);
        TAILQ_INSERT_TAIL(&sessions->crowded, client, in_crowded);
    }
}

bool client_is_stranger(const struct client *client)
{
    return connection_is_stranger(&client->connection, client->sessions->instance);
}

void client_lend(struct client *client, struct buffer *buffer)
{
    if (buffer->capacity == 0 && !client_is_stranger(client))
        pool_lend(&client->sessions->pool, buffer);
}

static void set_reading(struct client *client, bool reading)
{
    if (client->reading != reading)
        client->link->set_reading(client->link, reading);
    client->reading = reading;
}

void client_drop_input(struct client *client)
{
    pool_reclaim(&client->sessions->pool, &client->input);
    client->taken_bytes = 0;
    client->parser = (struct resp_parser){0};
    client->input_ended = true;
    client->discarding = false;
    client_set_hold(client, HOLD_NONE);
}

/* What it still sends is read and thrown away. Many clients read nothing until they have sent
 * everything, and would see a reset connection instead of their last reply. */
static void reject_input(struct client *client)
{
    bool may_send_more = !client->input_ended;
    client_drop_input(client);
    client->discarding = may_send_more;
}

static void hang_up(struct client *client)
{
    if (client->discarding && !client->output_ended) {
        client->output_ended = true;
        client->link->end_output(client->link);
    } else if (!client->discarding && !client->closing) {
        client->closing = true;
        client->link->close(client->link);
    }
}

static void snapshot_ended(struct snapshot_request *request, const struct error *error)
{
    struct connection *connection = CONTAINER_OF(request, struct connection, snapshot);
    raft_answer_snapshot(connection, error);
    client_resume(connection);
}

static void change_ended(struct change_request *request, enum change_outcome outcome,
                         const struct error *reason)
{
    struct connection *connection = CONTAINER_OF(request, struct connection, change);
    raft_answer_change(connection, outcome, reason);
    client_resume(connection);
}

struct client *client_open(struct sessions *sessions, struct link *link)
{
    struct statistics *statistics = &sessions->instance->statistics;
    struct client *client = must_calloc(1, sizeof *client);
    client->connection.id = ++statistics->connections_received;
    client->connection.reply =
        (struct reply){.out = &client->output, .version = RESP2, .limit = SIZE_MAX};
    client->connection.staleness_ms = sessions->instance->default_staleness_ms;
    client->sessions = sessions;
    client->connection.snapshot.ended = snapshot_ended;
    client->connection.change.ended = change_ended;
    client->link = link;
    client->reading = true;
    TAILQ_INIT(&client->segments);
    LIST_INSERT_HEAD(&sessions->clients, client, in_sessions);
    struct host *host = sessions->instance->host;
    client->connection.opened_ms = client->connection.active_ms = host->monotonic_ms(host);
    TAILQ_INSERT_TAIL(&sessions->instance->connections, &client->connection, in_instance);

    if (++statistics->connected_clients > sessions->instance->process.max_clients) {
        statistics->connections_rejected++;
        link->send(link, slice_of("-ERR max number of clients reached\r\n"));
        client_drop_input(client);
        hang_up(client);
    }
    return client;
}

static void set_stalled(struct client *client, bool stalled)
{
    struct sessions *sessions = client->sessions;
    if (stalled && client->stalled_since_ms == 0) {
        client->stalled_since_ms = sessions->now_ms | 1;
        TAILQ_INSERT_TAIL(&sessions->stalled, client, in_stalled);
    } else if (!stalled && client->stalled_since_ms != 0) {
        client->stalled_since_ms = 0;
        TAILQ_REMOVE(&sessions->stalled, client, in_stalled);
    }
}

void client_free(struct client *client)
{
    struct sessions *sessions = client->sessions;
    for (struct segment *next, *segment = TAILQ_FIRST(&client->segments); segment; segment = next) {
        next = TAILQ_NEXT(segment, in_client);
        segment_free(segment);
    }
    client_drop_input(client);
    buffer_release(&client->output);
    buffer_release(&client->sending);
    transaction_reset(&client->connection.transaction);
    buffer_release(&client->connection.subscriptions);
    free(client->connection.name);
    free(client->connection.library_name);
    free(client->connection.library_version);
    if (client->awake)
        TAILQ_REMOVE(&sessions->awake, client, in_awake);
    LIST_REMOVE(client, in_sessions);
    free(client);
}

void client_receive(struct client *client, struct slice bytes)
{
    if (client->input_ended)
        return;
    /* Moving no more than was taken keeps the cost per byte constant. */
    if (client->taken_bytes >= client_backlog(client).size) {
        buffer_consume(&client->input, client->taken_bytes);
        client->taken_bytes = 0;
    }
    client_lend(client, &client->input);
    buffer_append(&client->input, bytes.data, bytes.size);
    client->sessions->instance->statistics.input_bytes += bytes.size;
    if (client_is_stranger(client) && client_backlog(client).size >= STRANGER_BYTES)
        set_reading(client, false); /* or many more reads could come before the next turn */
    client_wake(client);
}

void client_end_input(struct client *client)
{
    client->input_ended = true;
    client->discarding = false;
    client_wake(client);
}

/* After the last turn, nothing else would look at the client. */
static void attend(struct client *client)
{
    if (client->sessions->finished)
        client_flush(client);
    else
        client_wake(client);
}

void client_sent(struct client *client)
{
    pool_reclaim(&client->sessions->pool, &client->sending);
    attend(client);
}

static void count_bytes(struct client *client, size_t bytes)
{
    client->sessions->instance->statistics.client_buffer_bytes += bytes - client->counted_bytes;
    client->counted_bytes = bytes;
}

static size_t held_bytes(const struct client *client)
{
    const struct transaction *transaction = &client->connection.transaction;
    if (client->connection.ending == ENDING_AT_ONCE)
        return 0; /* soon */
    return client->input.size + client->unanswered_bytes + client_unread_bytes(client) +
           transaction->steps.size + transaction->watches.size;
}

void clients_evict(struct sessions *sessions)
{
    struct instance *instance = sessions->instance;
    uint64_t limit = (uint64_t)instance->max_client_memory;
    while (limit != 0 && instance->statistics.client_buffer_bytes > limit) {
        struct client *largest = LIST_FIRST(&sessions->clients);
        for (struct client *each = largest; each != NULL; each = LIST_NEXT(each, in_sessions))
            largest = each->counted_bytes > largest->counted_bytes ? each : largest;
        assert(largest != NULL);
        if (instance->statistics.connections_evicted++ == 0)
            host_log(
                instance->host, LOG_WARNING,
                "clients' buffers have reached maxmemory-clients, so the largest are being closed");
        largest->connection.ending = ENDING_AT_ONCE;
        count_bytes(largest, 0);
        client_wake(largest);
    }
}

void client_close(struct client *client)
{
    count_bytes(client, 0);
    struct sessions *sessions = client->sessions;
    sessions->instance->statistics.connected_clients--;
    TAILQ_REMOVE(&sessions->instance->connections, &client->connection, in_instance);
    set_stalled(client, false);
    if (client->connection.suspended)
        sessions->index_waits.first.deadline_ms = 0; /* it may be among them */
    client->link = NULL;
    client->connection.reply.out = NULL;
    snapshot_fetch_end(&client->connection);
    client_drop_input(client);
    pool_reclaim(&sessions->pool, &client->output);
    pool_reclaim(&sessions->pool, &client->sending);
    attend(client);
}

void client_wake_connection(struct connection *connection)
{
    client_wake(client_of(connection));
}

void client_resume_after_job(struct connection *connection)
{
    connection->suspended = false;
    attend(client_of(connection));
}

void client_resume(struct connection *connection)
{
    connection->suspended = false;
    client_wake_connection(connection);
}

void client_report(struct connection *connection, struct connection_report *report)
{
    const struct client *client = client_of(connection);
    *report = (struct connection_report){
        .input_bytes = client_backlog(client).size,
        .output_bytes = client_unread_bytes(client),
        .blocked = client->waiter != NULL,
    };
    if (client->link != NULL)
        client->link->get_addresses(client->link, report->peer_address, report->local_address,
                                    ADDRESS_TEXT_SIZE);
}

static void send_output(struct client *client)
{
    struct sessions *sessions = client->sessions;
    if (client->sending.size > 0)
        return;
    sessions->instance->statistics.output_bytes += client->output.size;
    if (client->output.size == 0 ||
        client->link->send(client->link, buffer_slice(&client->output))) {
        pool_reclaim(&sessions->pool, &client->output);
    } else {
        client->sending = client->output;
        client->output = (struct buffer){0};
    }
}

static bool wants_input(const struct client *client)
{
    if (client->input_ended)
        return client->discarding;
    if (client->hold == HOLD_NONE)
        return true; /* the parser limits the size of one command */
    if (client_is_stranger(client))
        return client_backlog(client).size < STRANGER_BYTES;
    size_t limit = client_is_backed_up(client) ? UNREAD_READ_AHEAD_BYTES : READ_AHEAD_BYTES;
    return client_backlog(client).size < limit;
}

static void see_to_ending(struct client *client)
{
    if (client->waiter != NULL && (client->input_ended || client->connection.ending != ENDING_NOT))
        waiters_note_departure(client);
    if (client->connection.ending == ENDING_AT_ONCE)
        client_drop_input(client);
    else if (client->connection.ending == ENDING_AFTER_REPLIES && !client->discarding)
        reject_input(client);
}

void client_flush(struct client *client)
{
    see_to_ending(client);
    bool all_answered = TAILQ_EMPTY(&client->segments) && !client->connection.suspended;
    if (client->link == NULL) {
        if (all_answered)
            client_free(client);
        return;
    }

    bool was_backed_up = client_is_backed_up(client);
    send_output(client);
    count_bytes(client, held_bytes(client));
    set_stalled(client, client->hold == HOLD_UNREAD && !client->input_ended &&
                            !wants_input(client) && !client_is_stranger(client));
    if (client->hold == HOLD_TURN || (was_backed_up && !client_is_backed_up(client)))
        client_wake(client);

    set_reading(client, wants_input(client));
    if (client->connection.ending == ENDING_AT_ONCE ||
        (client->input_ended && client->hold == HOLD_NONE && all_answered &&
         client_unread_bytes(client) == 0))
        hang_up(client);
}
