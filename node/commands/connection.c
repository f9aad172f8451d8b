/* Commands about the connection itself. */
#include "node/commands/families.h"
#include "node/version.h"

struct OPTIONS_LAYOUT hello_options {
    int64_t version; /* 0 keeps the connection's */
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

static bool check_client_name(struct slice name, struct error *error)
{
    for (size_t i = 0; i < name.size; i++) {
        if (name.data[i] < '!' || name.data[i] > '~')
            return error_set(
                error, 0,
                "ERR Client names cannot contain spaces, newlines or special characters.");
    }
    return true;
}

/* As in a Redis with no password, the default user is let in with any. */
static bool parse_hello_words(const struct call *call, struct error *error)
{
    struct slice user = slice_of("default");
    for (size_t at = 2; at < call->argc; at++) {
        struct slice word = call->argv[at];
        if (argument_is(word, "auth") && at + 2 < call->argc) {
            user = call->argv[at + 1];
            at += 2;
        } else if (argument_is(word, "setname") && at + 1 < call->argc) {
            if (!check_client_name(call->argv[++at], error))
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
    options->version = 0;
    if (call->argc == 1)
        return true;
    if (!resp_parse_integer(call->argv[1], &options->version))
        return error_set(error, 0, "ERR Protocol version is not an integer or out of range");
    if (options->version != RESP2 && options->version != RESP3)
        return error_set(error, 0, "NOPROTO unsupported protocol version");
    return parse_hello_words(call, error);
}

/* Clients send writes only to a master, and every node takes them. */
static void run_hello(struct call *call)
{
    const struct hello_options *options = (const void *)&call->options;
    struct reply *reply = call->reply;
    if (options->version != 0)
        reply->version = (enum resp_version)options->version;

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
    {0},
};
