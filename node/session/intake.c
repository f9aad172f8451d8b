/* Turns a client's input into calls. A local command with nothing ahead of it is answered on the
 * spot, and all others go into the client's segment for this turn. A command that is refused
 * becomes a local call that replies with the error, so that it keeps its place. */
#include <sys/param.h>

#include "node/commands/proposal.h"
#include "node/commands/table.h"
#include "node/commands/transaction.h"
#include "node/sentinel/subscriptions.h"
#include "node/session/state.h"

enum {
    KEPT_ARGUMENTS = 4096
};

struct intake {
    struct client *client;
    struct segment *segment; /* NULL until a call has to wait */
    bool has_room;
    bool overdue;
};

static void run_refusal(struct call *call)
{
    reply_error(call->reply, call->argv[1].data);
}

static struct call new_call(struct client *client, const struct command *command,
                            const struct slice *argv, size_t argc)
{
    struct instance *instance = client->sessions->instance;
    struct connection *connection = &client->connection;
    const struct transaction *transaction = &connection->transaction;
    return (struct call){
        .command = command,
        .argv = argv,
        .argc = argc,
        .instance = instance,
        .database = &instance->keyspace->databases[transaction->open ? transaction->database
                                                                     : connection->database],
        .connection = connection,
        .reply = &connection->reply,
    };
}

/* Whether the call might see a key that has expired by this node's clock, but not yet by the log's.
 */
static bool may_see_overdue_key(const struct sessions *sessions, const struct call *call)
{
    if (keyspace_next_deadline(sessions->instance->keyspace) > sessions->wall_ms)
        return false;
    size_t at = call_next_key(call, 0);
    if (at == 0)
        return true;
    while (at != 0 && !database_is_due(call->database, call->argv[at], sessions->wall_ms))
        at = call_next_key(call, at);
    return at != 0;
}

/* What runs alone (WATCH, a blocking pop, a change of members) acts on what it reads, and so does a
 * transaction that watches. Those are linearizable on any connection. */
static uint64_t staleness_of(const struct call *call)
{
    const struct connection *connection = call->connection;
    if (connection->staleness_ms == STALENESS_NONE || (call->command->flags & COMMAND_ALONE) != 0 ||
        (call->command->flags & COMMAND_BLOCKS) != 0 ||
        (connection->transaction.open && connection->transaction.watches.size > 0))
        return STALENESS_NONE;
    return connection->staleness_ms;
}

/* `flags` are the call's own, or those of what it stands for. A proposal also brings the time. */
static enum need need_of(const struct client *client, const struct call *call, unsigned flags)
{
    struct sessions *sessions = client->sessions;
    if ((flags & COMMAND_WRITE) != 0)
        return NEEDS_PROPOSAL;
    if ((flags & (COMMAND_READ | COMMAND_NEEDS_TIME)) == 0)
        return NEEDS_NOTHING;
    if ((flags & COMMAND_BEST_EFFORT) != 0 &&
        applier_status(call->instance->applier)->leader[0] == '\0')
        return NEEDS_NOTHING;

    uint64_t staleness_ms = staleness_of(call);
    if (staleness_ms != STALENESS_NONE) {
        freshness_demand(&sessions->freshness, staleness_ms);
        if (sessions_are_fresh(sessions, staleness_ms, sessions->now_ms))
            return NEEDS_NOTHING;
        return client->open_proposals > 0 ? NEEDS_PROPOSAL : NEEDS_BARRIER;
    }
    return (flags & COMMAND_NEEDS_TIME) != 0 || client->open_proposals > 0 || client->unsettled ||
                   may_see_overdue_key(sessions, call)
               ? NEEDS_PROPOSAL
               : NEEDS_BARRIER;
}

static void accept_call(struct intake *intake, struct call *call, enum need need)
{
    struct client *client = intake->client;
    bool reads = (call->command->flags & COMMAND_READ) != 0;
    if (need == NEEDS_NOTHING && !reads && TAILQ_EMPTY(&client->segments)) {
        client_lend(client, &client->output);
        answer_at_once(call, client);
        return;
    }

    if (intake->segment == NULL) {
        batches_make_way(client);
        intake->segment = segment_open(client);
    }
    struct segment *segment = intake->segment;
    struct slice encoded = segment_add(segment, call);
    if (need > segment->need)
        segment->need = need;
    if (reads)
        segment->staleness_ms = MIN(segment->staleness_ms, staleness_of(call));
    if ((call->command->flags & COMMAND_WRITE) != 0) {
        segment->has_writes = true;
        proposal_add(&client->sessions->proposal, encoded);
    }
}

/* Accepts a call of the session's own making, which has one argument. */
static void accept_stand_in(struct intake *intake, const struct command *command,
                            struct slice argument, enum need need)
{
    const struct slice argv[] = {{"", 0}, argument};
    struct call call = new_call(intake->client, command, argv, COUNT_OF(argv));
    accept_call(intake, &call, need);
}

static const struct command refusal_command = {.run = run_refusal};

static struct slice with_terminator(const char *text)
{
    return (struct slice){text, strlen(text) + 1};
}

static void refuse(struct intake *intake, const char *text)
{
    accept_stand_in(intake, &refusal_command, with_terminator(text), NEEDS_NOTHING);
}

static void accept_wait(struct intake *intake, const struct call *pop, enum need need)
{
    struct buffer encoded = {0};
    call_encode(pop, &encoded);
    activity_note(&pop->instance->activity, pop, 0, (struct slice){0});
    accept_stand_in(intake, &wait_command, buffer_slice(&encoded), need);
    buffer_release(&encoded);
}

static void accept_transaction(struct intake *intake, enum need need)
{
    struct transaction *transaction = &intake->client->connection.transaction;
    struct opening opening;
    transaction_prepare_opening(transaction, &opening);
    struct call call =
        new_call(intake->client, opening.command, opening.argv, COUNT_OF(opening.argv));
    call.sequel_length = transaction->step_count;
    accept_call(intake, &call, need);
    queue_move_to_segment(transaction, intake->segment);
}

/* As in Redis, bad arguments do not abort a transaction: their error is that command's reply. */
static void queue_call(struct intake *intake, struct call *call)
{
    struct transaction *transaction = &intake->client->connection.transaction;
    struct error error;
    struct slice refusal_argv[2] = {{"", 0}};
    if (call->command->parse != NULL && !call->command->parse(call, &error)) {
        refusal_argv[1] = with_terminator(error.text);
        *call = new_call(intake->client, &refusal_command, refusal_argv, COUNT_OF(refusal_argv));
    }
    bool queued = (call->command->flags & COMMAND_ALONE) == 0
                      ? queue_add(transaction, call, &error)
                      : error_set(&error, 0, "ERR Command not allowed inside a transaction");
    if (queued) {
        accept_stand_in(intake, &queued_command, slice_of(""), NEEDS_NOTHING);
    } else {
        queue_abort(transaction);
        refuse(intake, error.text);
    }
}

/* How a call that is not to be queued must be taken. */
static unsigned flags_of(const struct call *call)
{
    const struct transaction *transaction = &call->connection->transaction;
    if ((call->command->flags & COMMAND_BLOCKS) != 0)
        return wait_command.flags;
    if (!transaction->open)
        return call->command->flags;
    if (!command_is_exec(call->command) || transaction->aborted)
        return 0;
    /* The commands after it cannot be taken until it is known which database they are for. */
    return (transaction->write_count > 0 ? COMMAND_WRITE : COMMAND_READ) |
           (transaction->needs_time ? COMMAND_NEEDS_TIME : 0) |
           (transaction->selects ? COMMAND_ALONE : 0);
}

/* Returns HOLD_NONE if the call was taken, and otherwise what it waits for. */
static enum hold take_call(struct intake *intake, struct call *call)
{
    struct client *client = intake->client;
    const struct command *command = call->command;
    unsigned flags = flags_of(call);
    bool alone = (flags & COMMAND_ALONE) != 0;
    enum need need = need_of(client, call, flags);
    /* What needs no cluster is never refused, since later commands may depend on it, unless the
     * node is stopping and refuses those too. */
    bool unavailable = intake->overdue && need != NEEDS_NOTHING;
    unavailable |= alone && client->sessions->refusing;
    if (!unavailable && alone && !TAILQ_EMPTY(&client->segments))
        return HOLD_UNANSWERED;
    if (!unavailable && need == NEEDS_PROPOSAL && !intake->has_room)
        return HOLD_ROOM;

    struct error error;
    if (command->parse != NULL && !command->parse(call, &error)) {
        refuse(intake, error.text);
    } else if (unavailable) {
        if (command_is_exec(command))
            transaction_reset(&client->connection.transaction);
        refuse(intake, failure_text(call->instance, false));
    } else {
        if (command_is_exec(command))
            accept_transaction(intake, need);
        else if ((command->flags & COMMAND_BLOCKS) != 0)
            accept_wait(intake, call, need);
        else
            accept_call(intake, call, need);
        if (alone && intake->segment != NULL)
            intake->segment->alone = true;
    }
    return HOLD_NONE;
}

/* A web page can make a browser send a request, with a body of its choosing, to a local port. */
static bool looks_like_http(struct slice name)
{
    return argument_is(name, "post") || argument_is(name, "host:");
}

static bool resolve(struct call *call, struct sessions *sessions, struct error *error)
{
    call->command = command_table_resolve(call->instance->commands, call->argv, call->argc, error);
    if (call->command == NULL)
        return false;
    if (connection_only_listens(call->connection) && !listener_may_send(call->command, error))
        return false;
    call->connection->last_command = call->command->name;
    call->connection->active_ms = sessions->now_ms;
    if (!users_permit(call, error))
        return false;
    sessions->translation.size = 0;
    return call->command->translate == NULL ||
           call->command->translate(call, &sessions->translation, error);
}

static enum hold take_command(struct intake *intake, const struct slice *argv, size_t argc)
{
    struct connection *connection = &intake->client->connection;
    struct instance *instance = intake->client->sessions->instance;
    struct call call = new_call(intake->client, NULL, argv, argc);
    struct error error;
    if (!resolve(&call, intake->client->sessions, &error)) {
        queue_abort(&connection->transaction);
        refuse(intake, error.text);
        if (looks_like_http(argv[0]))
            connection->ending = ENDING_AFTER_REPLIES;
        return HOLD_NONE;
    }

    enum hold hold = HOLD_NONE;
    if (connection->transaction.open && (call.command->flags & COMMAND_NOT_QUEUED) == 0)
        queue_call(intake, &call);
    else
        hold = take_call(intake, &call);
    instance->statistics.commands_processed += hold == HOLD_NONE;
    return hold;
}

/* What keeps the client's next command waiting, whichever command that is. */
static enum hold hold_of(const struct client *client)
{
    const struct segment *first = TAILQ_FIRST(&client->segments);
    if (client_is_backed_up(client))
        return HOLD_UNREAD;
    if (client->unanswered_commands >= UNANSWERED_COMMANDS ||
        client->unanswered_bytes >= UNANSWERED_BYTES || client->connection.suspended ||
        (first != NULL && first->alone))
        return HOLD_UNANSWERED;
    return HOLD_NONE;
}

static const struct resp_limits *limits_of(const struct client *client)
{
    static const struct resp_limits usual = {
        .argument_bytes = MAX_COMMAND_BYTES,
        .argument_count = MAX_ARGUMENTS,
        .command_bytes = MAX_COMMAND_BYTES,
        .inline_bytes = MAX_INLINE_BYTES,
    };
    static const struct resp_limits for_strangers = {STRANGER_BYTES, STRANGER_BYTES, STRANGER_BYTES,
                                                     STRANGER_BYTES};
    return connection_is_stranger(&client->connection, client->sessions->instance) ? &for_strangers
                                                                                   : &usual;
}

static enum hold take_commands(struct intake *intake)
{
    struct client *client = intake->client;
    struct resp_command *parsed = &client->sessions->parsed;
    size_t start = client->taken_bytes;

    for (size_t count = 0; client->taken_bytes < client->input.size; count++) {
        if (client->connection.ending != ENDING_NOT)
            break;
        enum hold hold = hold_of(client);
        if (hold != HOLD_NONE)
            return hold;
        if (count == TURN_COMMANDS || client->taken_bytes - start >= TURN_BYTES)
            return HOLD_TURN;

        struct error error;
        enum resp_status status =
            resp_parse(&client->parser, limits_of(client), client_backlog(client), parsed, &error);
        if (status == RESP_INCOMPLETE)
            break;
        if (status == RESP_MALFORMED) {
            struct error refusal;
            error_set(&refusal, 0, "ERR %s", error.text);
            refuse(intake, client_is_stranger(client) ? NO_AUTH : refusal.text);
            client->connection.ending = ENDING_AFTER_REPLIES;
            break;
        }
        if (parsed->argc > 0)
            hold = take_command(intake, parsed->argv, parsed->argc);
        if (hold != HOLD_NONE)
            return hold;
        client->taken_bytes += parsed->size;
    }
    return HOLD_NONE;
}

void intake_run(struct client *client)
{
    struct sessions *sessions = client->sessions;
    struct intake intake = {
        .client = client,
        .has_room = applier_has_room(sessions->instance->applier),
        .overdue = sessions->refusing || sessions->now_ms < client->overdue_until_ms,
    };
    client_set_hold(client, take_commands(&intake));
    if (intake.segment != NULL)
        batches_add(sessions, intake.segment);

    if (client->taken_bytes >= client->input.size) {
        client->overdue_until_ms = 0;
        pool_reclaim(&sessions->pool, &client->input);
        client->taken_bytes = 0;
    }
    if (sessions->parsed.argv_capacity > KEPT_ARGUMENTS) {
        resp_command_release(&sessions->parsed);
        buffer_release(&sessions->translation);
    }
}

/* The rest of the pipeline may still be in the socket, so the refusal lasts until the input runs
 * dry between two commands. It is also limited in time, for the client whose input never does. */
void intake_mark_overdue(struct client *client)
{
    struct sessions *sessions = client->sessions;
    struct host *host = sessions->instance->host;
    client->overdue_until_ms = host->monotonic_ms(host) + sessions->request_timeout_ms;
    client_set_hold(client, HOLD_TURN);
    client_wake(client);
}

void intake_refuse_rest(struct client *client, const char *text)
{
    struct intake intake = {.client = client};
    refuse(&intake, text);
    if (intake.segment != NULL)
        batches_add(client->sessions, intake.segment);
    client->connection.ending = ENDING_AFTER_REPLIES;
    client_wake(client);
}
