/* MULTI, EXEC and WATCH. node/machine/transaction.h says how a transaction runs. */
#include "node/clients/connection.h"
#include "node/machine/transaction.h"

enum {
    MAX_WATCH_BYTES = 16 << 20
};

static bool parse_multi(struct call *call, struct connection *connection, struct error *error)
{
    (void)call;
    struct transaction *transaction = &connection->transaction;
    if (transaction->open)
        return error_set(error, 0, "ERR MULTI calls can not be nested");
    transaction->open = true;
    transaction->database = connection->database;
    return true;
}

static bool parse_discard(struct call *call, struct connection *connection, struct error *error)
{
    (void)call;
    if (!connection->transaction.open)
        return error_set(error, 0, "ERR DISCARD without MULTI");
    transaction_reset(&connection->transaction);
    return true;
}

/* If this succeeds, the transaction is taken in its place. */
static bool parse_exec(struct call *call, struct connection *connection, struct error *error)
{
    struct transaction *transaction = &connection->transaction;
    if (call->argc > 1)
        error_set(error, 0,
                  "EXECABORT Transaction discarded because of: wrong number of arguments for "
                  "'exec' command");
    else if (!transaction->open)
        return error_set(error, 0, "ERR EXEC without MULTI");
    else if (transaction->aborted)
        error_set(error, 0, "EXECABORT Transaction discarded because of previous errors.");
    else if (transaction->unanswered_watches > 0) /* it may have been sent without a look at them */
        error_set(error, 0, "TRYAGAIN a WATCH failed, so the transaction did not take effect");
    else
        return true;
    transaction_reset(transaction);
    return false;
}

static bool parse_watch(struct call *call, struct connection *connection, struct error *error)
{
    struct transaction *transaction = &connection->transaction;
    if (transaction->open)
        return error_set(error, 0, "ERR WATCH inside MULTI is not allowed");
    transaction->unanswered_watches++;
    size_t bytes = transaction->watches.size;
    for (size_t at = 1; at < call->argc; at++)
        bytes += call->argv[at].size + VARINT_MAX_SIZE;
    return bytes <= MAX_WATCH_BYTES ||
           error_set(error, 0, "ERR a connection may watch at most %d MB of keys",
                     MAX_WATCH_BYTES >> 20);
}

static void run_watch(struct call *call, struct connection *connection)
{
    struct transaction *transaction = &connection->transaction;
    for (size_t at = 1; at < call->argc; at++)
        transaction_add_watch(&transaction->watches, call->database, call->argv[at]);
    transaction->unanswered_watches--;
    run_ok(call);
}

static bool parse_unwatch(struct call *call, struct connection *connection, struct error *error)
{
    (void)call;
    (void)error;
    if (!connection->transaction.open)
        transaction_forget_watches(&connection->transaction);
    return true;
}

const struct command transaction_commands[] = {
    {
        .name = "exec",
        .arity = -1,
        .flags = COMMAND_NOT_QUEUED | COMMAND_EXEC,
        .summary = "Run the queued commands as one atomic step.",
        .parse_local = parse_exec,
        .run = run_ok,
    },
    {
        .name = "multi",
        .arity = 1,
        .flags = COMMAND_NOT_QUEUED,
        .summary = "Queue the following commands for EXEC.",
        .parse_local = parse_multi,
        .run = run_ok,
    },
    {
        .name = "discard",
        .arity = 1,
        .flags = COMMAND_NOT_QUEUED,
        .summary = "Drop the queued commands.",
        .parse_local = parse_discard,
        .run = run_ok,
    },
    {
        .name = "watch",
        .arity = -2,
        .flags = COMMAND_READ | COMMAND_ALONE | COMMAND_NOT_QUEUED,
        .keys = {.first = 1, .last = -1, .step = 1},
        .summary = "Make the next EXEC do nothing if one of the keys has changed by then.",
        .parse_local = parse_watch,
        .run_local = run_watch,
    },
    {
        .name = "unwatch",
        .arity = 1,
        .summary = "Forget the watched keys.",
        .parse_local = parse_unwatch,
        .run = run_ok,
    },
    {0},
};
