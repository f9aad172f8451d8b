/* Turns a client's input into calls. A local command with nothing ahead of it is answered on the
 * spot, and all others go into the client's segment for this turn. A command that is refused
 * becomes a local call that replies with the error, so that it keeps its place. */
#include "node/commands/proposal.h"
#include "node/commands/table.h"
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

static enum need need_of(const struct client *client, const struct command *command)
{
    if ((command->flags & COMMAND_WRITE) != 0)
        return NEEDS_PROPOSAL;
    if ((command->flags & COMMAND_READ) == 0)
        return NEEDS_NOTHING;
    return client->open_proposals > 0 || client->unsettled ? NEEDS_PROPOSAL : NEEDS_BARRIER;
}

static struct call new_call(struct client *client, const struct command *command,
                            const struct slice *argv, size_t argc)
{
    struct instance *instance = client->sessions->instance;
    return (struct call){
        .command = command,
        .argv = argv,
        .argc = argc,
        .instance = instance,
        .database = &instance->keyspace->databases[client->connection.database],
        .connection = &client->connection,
        .reply = &client->connection.reply,
    };
}

static void accept_call(struct intake *intake, struct call *call)
{
    struct client *client = intake->client;
    enum need need = need_of(client, call->command);
    if (need == NEEDS_NOTHING && TAILQ_EMPTY(&client->segments)) {
        pool_lend(&client->sessions->pool, &client->output);
        call->command->run(call);
        return;
    }

    if (intake->segment == NULL)
        intake->segment = segment_open(client);
    struct segment *segment = intake->segment;
    struct slice encoded = segment_add(segment, call);
    if (need > segment->need)
        segment->need = need;
    if ((call->command->flags & COMMAND_WRITE) != 0) {
        segment->has_writes = true;
        proposal_add(&client->sessions->proposal, encoded);
    }
    if ((call->command->flags & COMMAND_ALONE) != 0)
        segment->alone = true;
}

static void refuse(struct intake *intake, const char *text)
{
    static const struct command refusal = {.run = run_refusal};
    const struct slice argv[] = {{"", 0}, {text, strlen(text) + 1}};
    struct call call = new_call(intake->client, &refusal, argv, COUNT_OF(argv));
    accept_call(intake, &call);
}

/* A web page can make a browser send a request, with a body of its choosing, to a local port. */
static bool looks_like_http(struct slice name)
{
    return argument_is(name, "post") || argument_is(name, "host:");
}

/* Returns HOLD_NONE if the command was taken, and otherwise what it waits for. */
static enum hold take_command(struct intake *intake, const struct slice *argv, size_t argc)
{
    struct client *client = intake->client;
    struct instance *instance = client->sessions->instance;
    struct error error;
    const struct command *command = command_table_resolve(instance->commands, argv, argc, &error);
    if (command == NULL) {
        refuse(intake, error.text);
        if (looks_like_http(argv[0]))
            client_reject_input(client);
        return HOLD_NONE;
    }

    bool alone = (command->flags & COMMAND_ALONE) != 0;
    enum need need = need_of(client, command);
    bool unavailable = intake->overdue && (need != NEEDS_NOTHING || alone);
    if (!unavailable && alone && !TAILQ_EMPTY(&client->segments))
        return HOLD_UNANSWERED;
    if (!unavailable && need == NEEDS_PROPOSAL && !intake->has_room)
        return HOLD_ROOM;

    struct call call = new_call(client, command, argv, argc);
    if (command->parse != NULL && !command->parse(&call, &error))
        refuse(intake, error.text);
    else if (unavailable)
        refuse(intake, NOT_AVAILABLE);
    else
        accept_call(intake, &call);
    instance->statistics.commands_processed++;
    return HOLD_NONE;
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

static enum hold take_commands(struct intake *intake)
{
    static const struct resp_limits limits = {
        .argument_bytes = MAX_COMMAND_BYTES,
        .argument_count = MAX_ARGUMENTS,
        .command_bytes = MAX_COMMAND_BYTES,
        .inline_bytes = MAX_INLINE_BYTES,
    };
    struct client *client = intake->client;
    struct resp_command *parsed = &client->sessions->parsed;
    size_t start = client->taken_bytes;

    for (size_t count = 0; client->taken_bytes < client->input.size; count++) {
        enum hold hold = hold_of(client);
        if (hold != HOLD_NONE)
            return hold;
        if (count == TURN_COMMANDS || client->taken_bytes - start >= TURN_BYTES)
            return HOLD_TURN;

        struct error error;
        enum resp_status status =
            resp_parse(&client->parser, &limits, client_backlog(client), parsed, &error);
        if (status == RESP_INCOMPLETE)
            break;
        if (status == RESP_MALFORMED) {
            struct error refusal;
            error_set(&refusal, 0, "ERR %s", error.text);
            refuse(intake, refusal.text);
            client_reject_input(client);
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
    if (sessions->parsed.argv_capacity > KEPT_ARGUMENTS)
        resp_command_release(&sessions->parsed);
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
