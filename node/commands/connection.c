/* Commands about the connection itself. */
#include "node/commands/client.h"
#include "node/commands/families.h"
#include "node/commands/transaction.h"
#include "node/version.h"

struct OPTIONS_LAYOUT hello_options {
    int64_t version; /* 0 keeps the connection's */
    size_t name_at;  /* the place of SETNAME's argument, or 0 */
};
OPTIONS_FIT(struct hello_options);

static bool parse_ping(struct call *call, struct error *error)
{
    return call->argc <= 2 || refuse_count(call->command, error);
}

static void run_ping(struct call *call)
{
    if (call->argc == 2)
        reply_bulk(call->reply, call->argv[1]);
    else
        reply_status(call->reply, "PONG");
}

static void run_echo(struct call *call)
{
    reply_bulk(call->reply, call->argv[1]);
}

struct OPTIONS_LAYOUT select_options {
    unsigned database;
    bool is_queued;
};
OPTIONS_FIT(struct select_options);

/* In a transaction it decides at once where the next commands are queued for, but moves the
 * connection only if the transaction runs. */
static bool parse_select(struct call *call, struct error *error)
{
    struct connection *connection = call->connection;
    struct transaction *transaction = &connection->transaction;
    unsigned number = 0;
    if (!parse_database(call->argv[1], &number, error))
        return false;

    struct select_options *options = (void *)&call->options;
    *options = (struct select_options){number, transaction->open};
    *(transaction->open ? &transaction->database : &connection->database) = options->database;
    transaction->selects = transaction->open;
    return true;
}

static void run_select(struct call *call)
{
    const struct select_options *options = (const void *)&call->options;
    if (options->is_queued)
        call->connection->database = options->database;
    run_ok(call);
}

static bool parse_quit(struct call *call, struct error *error)
{
    (void)error;
    call->connection->ending = ENDING_AFTER_REPLIES;
    return true;
}

static bool parse_reset(struct call *call, struct error *error)
{
    (void)error;
    transaction_reset(&call->connection->transaction);
    call->connection->database = 0;
    call->connection->staleness_ms = call->instance->default_staleness_ms;
    return true;
}

static void run_reset(struct call *call)
{
    client_label_set(&call->connection->name, slice_of(""));
    call->reply->version = RESP2;
    reply_status(call->reply, "RESET");
}

/* As in a Redis with no password, the default user is let in with any. */
static bool parse_hello_words(const struct call *call, struct hello_options *options,
                              struct error *error)
{
    struct slice user = slice_of("default");
    for (size_t at = 2; at < call->argc; at++) {
        struct slice word = call->argv[at];
        if (argument_is(word, "auth") && at + 2 < call->argc) {
            user = call->argv[at + 1];
            at += 2;
        } else if (argument_is(word, "setname") && at + 1 < call->argc) {
            options->name_at = ++at;
            if (!client_name_check(call->argv[at], error))
                return false;
        } else {
            return error_set(error, 0, "ERR Syntax error in HELLO option '%.*s'", quoted_size(word),
                             word.data);
        }
    }
    return slice_equal(user, slice_of("default")) ||
           error_set(error, 0, "WRONGPASS invalid username-password pair or user is disabled.");
}

static bool parse_hello(struct call *call, struct error *error)
{
    struct hello_options *options = (void *)&call->options;
    *options = (struct hello_options){0};
    if (call->argc == 1)
        return true;
    if (!resp_parse_integer(call->argv[1], &options->version))
        return error_set(error, 0, "ERR Protocol version is not an integer or out of range");
    if (options->version != RESP2 && options->version != RESP3)
        return error_set(error, 0, "NOPROTO unsupported protocol version");
    return parse_hello_words(call, options, error);
}

/* Clients send writes only to a master, and every node takes them. */
static void run_hello(struct call *call)
{
    const struct hello_options *options = (const void *)&call->options;
    struct reply *reply = call->reply;
    if (options->version != 0)
        reply->version = (enum resp_version)options->version;
    if (options->name_at != 0)
        client_label_set(&call->connection->name, call->argv[options->name_at]);

    reply_map(reply, 7);
    reply_text(reply, "server");
    reply_text(reply, "redis");
    reply_text(reply, "version");
    reply_text(reply, REDIS_VERSION);
    reply_text(reply, "proto");
    reply_integer(reply, reply->version);
    reply_text(reply, "id");
    reply_integer(reply, (int64_t)call->connection->id);
    reply_text(reply, "mode");
    reply_text(reply, "standalone");
    reply_text(reply, "role");
    reply_text(reply, "master");
    reply_text(reply, "modules");
    reply_array(reply, 0);
}

const struct command connection_commands[] = {
    {
        .name = "ping",
        .arity = -1,
        .summary = "Check that the node answers.",
        .parse = parse_ping,
        .run = run_ping,
    },
    {
        .name = "hello",
        .arity = -1,
        .summary = "Choose the protocol version, and describe the server.",
        .parse = parse_hello,
        .run = run_hello,
    },
    {
        .name = "echo",
        .arity = 2,
        .summary = "Get the given text back.",
        .run = run_echo,
    },
    {
        .name = "select",
        .arity = 2,
        .summary = "Choose one of the 16 databases.",
        .parse = parse_select,
        .run = run_select,
    },
    {
        .name = "quit",
        .arity = -1,
        .flags = COMMAND_NOT_QUEUED,
        .summary = "Close the connection.",
        .parse = parse_quit,
        .run = run_ok,
    },
    {
        .name = "reset",
        .arity = 1,
        .flags = COMMAND_NOT_QUEUED,
        .summary = "Put the connection back as it was when it was new.",
        .parse = parse_reset,
        .run = run_reset,
    },
    {0},
};
