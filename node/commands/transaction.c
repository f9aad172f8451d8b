#include "node/commands/transaction.h"

#include <stdio.h>

#include "node/commands/families.h"
#include "node/commands/growth.h"
#include "node/keyspace/pack.h"

enum {
    MAX_WATCH_BYTES = 16 << 20,

    /* Places in the opening call. */
    WRITE_COUNT = 1,
    WATCHES = 2,
};

struct watch {
    uint64_t database;
    uint64_t change_count;
    struct slice key;
};

static bool unpack_watch(struct unpacker *in, struct watch *watch)
{
    watch->database = unpack_varint(in);
    watch->change_count = unpack_varint(in);
    watch->key = unpack_bytes(in);
    return !in->failed && watch->database < DATABASE_COUNT;
}

static bool parse_opening(struct call *call, struct error *error)
{
    int64_t writes;
    if (!parse_integer(call->argv[WRITE_COUNT], &writes, error))
        return false;
    call->sequel_length = (size_t)writes;
    return true;
}

static void run_opening(struct call *call)
{
    const struct database *databases = call->instance->keyspace->databases;
    struct unpacker in = unpacker_of(call->argv[WATCHES]);
    for (struct watch watch; unpack_watch(&in, &watch);) {
        if (database_changed_since(&databases[watch.database], watch.key, watch.change_count)) {
            reply_null_array(call->reply);
            return;
        }
    }
    reply_array(call->reply, call->sequel_length);
    call->sequel_runs = true;
}

/* All of it or none, where each command for itself would let the removals through. */
static void run_growing_opening(struct call *call)
{
    if (growth_is_over_limit(call))
        reply_error(call->reply, "EXECABORT Transaction discarded because of: " OUT_OF_MEMORY_TEXT);
    else
        run_opening(call);
}

static void forget_watches(struct transaction *transaction)
{
    buffer_release(&transaction->watches);
    transaction->unanswered_watches = 0;
}

void transaction_reset(struct transaction *transaction)
{
    forget_watches(transaction);
    buffer_release(&transaction->steps);
    *transaction = (struct transaction){0};
}

static bool parse_multi(struct call *call, struct error *error)
{
    struct transaction *transaction = &call->connection->transaction;
    if (transaction->open)
        return error_set(error, 0, "ERR MULTI calls can not be nested");
    transaction->open = true;
    transaction->database = call->connection->database;
    return true;
}

static bool parse_discard(struct call *call, struct error *error)
{
    if (!call->connection->transaction.open)
        return error_set(error, 0, "ERR DISCARD without MULTI");
    transaction_reset(&call->connection->transaction);
    return true;
}

/* If this succeeds, the session makes the call into an opening call. */
static bool parse_exec(struct call *call, struct error *error)
{
    struct transaction *transaction = &call->connection->transaction;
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

static bool parse_watch(struct call *call, struct error *error)
{
    struct transaction *transaction = &call->connection->transaction;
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

static void run_watch(struct call *call)
{
    struct transaction *transaction = &call->connection->transaction;
    for (size_t at = 1; at < call->argc; at++) {
        pack_varint(&transaction->watches, call->database->number);
        pack_varint(&transaction->watches, call->instance->keyspace->change_count);
        pack_bytes(&transaction->watches, call->argv[at]);
    }
    transaction->unanswered_watches--;
    run_ok(call);
}

static bool parse_unwatch(struct call *call, struct error *error)
{
    (void)error;
    if (!call->connection->transaction.open)
        forget_watches(&call->connection->transaction);
    return true;
}

enum {
    EXEC_ROW,
    WRITING_OPENING_ROW,
    GROWING_OPENING_ROW,
    READING_OPENING_ROW,
};

const struct command transaction_commands[] = {
    [EXEC_ROW] =
        {
            .name = "exec",
            .arity = -1,
            .flags = COMMAND_NOT_QUEUED,
            .summary = "Run the queued commands as one atomic step.",
            .parse = parse_exec,
            .run = run_opening,
        },
    [WRITING_OPENING_ROW] =
        {
            .name = "writing-exec",
            .arity = 3,
            .flags = COMMAND_WRITE | COMMAND_INTERNAL,
            .code = TRANSACTION_CODES + 0,
            .parse = parse_opening,
            .run = run_opening,
        },
    [GROWING_OPENING_ROW] =
        {
            .name = "growing-exec",
            .arity = 3,
            .flags = COMMAND_WRITE | COMMAND_INTERNAL,
            .code = TRANSACTION_CODES + 1,
            .parse = parse_opening,
            .run = run_growing_opening,
        },
    [READING_OPENING_ROW] =
        {
            .name = "reading-exec",
            .arity = 3,
            .flags = COMMAND_READ | COMMAND_INTERNAL,
            .run = run_opening,
        },
    {
        .name = "multi",
        .arity = 1,
        .flags = COMMAND_NOT_QUEUED,
        .summary = "Queue the following commands for EXEC.",
        .parse = parse_multi,
        .run = run_ok,
    },
    {
        .name = "discard",
        .arity = 1,
        .flags = COMMAND_NOT_QUEUED,
        .summary = "Drop the queued commands.",
        .parse = parse_discard,
        .run = run_ok,
    },
    {
        .name = "watch",
        .arity = -2,
        .flags = COMMAND_READ | COMMAND_ALONE | COMMAND_NOT_QUEUED,
        .keys = {1, -1, 1, 0},
        .summary = "Make the next EXEC do nothing if one of the keys has changed by then.",
        .parse = parse_watch,
        .run = run_watch,
    },
    {
        .name = "unwatch",
        .arity = 1,
        .summary = "Forget the watched keys.",
        .parse = parse_unwatch,
        .run = run_ok,
    },
    {0},
};

bool command_is_exec(const struct command *command)
{
    return command == &transaction_commands[EXEC_ROW];
}

void transaction_prepare_opening(const struct transaction *transaction, struct opening *opening)
{
    opening->command = &transaction_commands[transaction->grows             ? GROWING_OPENING_ROW
                                             : transaction->write_count > 0 ? WRITING_OPENING_ROW
                                                                            : READING_OPENING_ROW];
    (void)snprintf(opening->write_count, sizeof opening->write_count, "%zu",
                   transaction->write_count);
    opening->argv[0] = slice_of("");
    opening->argv[WRITE_COUNT] = slice_of(opening->write_count);
    opening->argv[WATCHES] = buffer_slice(&transaction->watches);
}
