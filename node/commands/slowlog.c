/* SLOWLOG and LATENCY. An entry is kept as its reply, which is the same in RESP2 and RESP3. */
#include "node/commands/slowlog.h"

#include <stdlib.h>
#include <sys/param.h>

#include "node/commands/families.h"
#include "node/commands/once.h"

enum {
    MAX_WORDS = 32,
    MAX_WORD_SIZE = 128,
    DEFAULT_COUNT = 10,
    ENTRY_FIELDS = 6,
};

struct slow_entry {
    TAILQ_ENTRY(slow_entry) siblings;
    struct buffer reply;
};

void slowlog_init(struct slowlog *slowlog, int64_t threshold_us, int64_t max_length)
{
    *slowlog = (struct slowlog){.threshold_us = threshold_us, .max_length = max_length};
    TAILQ_INIT(&slowlog->entries);
}

static void trim(struct slowlog *slowlog, int64_t length)
{
    struct slow_entry *oldest = TAILQ_LAST(&slowlog->entries, slow_entries);
    for (; slowlog->length > length; slowlog->length--) {
        struct slow_entry *newer = TAILQ_PREV(oldest, slow_entries, siblings);
        TAILQ_REMOVE(&slowlog->entries, oldest, siblings);
        buffer_release(&oldest->reply);
        free(oldest);
        oldest = newer;
    }
}

void slowlog_clear(struct slowlog *slowlog)
{
    trim(slowlog, 0);
}

static void reply_abridged(struct reply *reply, struct slice start, size_t left_out,
                           const char *unit)
{
    struct buffer text = {0};
    buffer_append(&text, start.data, start.size);
    if (left_out > 0)
        buffer_printf(&text, "... (%zu more %s)", left_out, unit);
    reply_bulk(reply, buffer_slice(&text));
    buffer_release(&text);
}

/* Some calls carry arguments that the node has added. */
static size_t words_from_client(const struct call *call)
{
    if (strcmp(command_public_name(call->command), "exec") == 0)
        return 1;
    return call->argc - command_is_once(call->command);
}

static void reply_words(struct reply *reply, const struct call *call)
{
    size_t count = words_from_client(call);
    size_t shown = count > MAX_WORDS ? MAX_WORDS - 1 : count;
    const char *name = command_public_name(call->command);
    reply_array(reply, MIN(count, MAX_WORDS));
    reply_bulk(reply, (struct slice){name, strcspn(name, "|")});
    for (size_t at = 1; at < shown; at++) {
        struct slice word =
            (call->command->flags & COMMAND_SECRET) != 0 ? slice_of("(redacted)") : call->argv[at];
        size_t size = MIN(word.size, MAX_WORD_SIZE);
        reply_abridged(reply, (struct slice){word.data, size}, word.size - size, "bytes");
    }
    if (shown < count)
        reply_abridged(reply, slice_of(""), count - shown, "arguments");
}

void slowlog_add(struct slowlog *slowlog, const struct call *call, uint64_t time_us)
{
    struct host *host = call->instance->host;
    struct connection_report report;
    call->instance->report_connection(call->connection, &report);

    struct slow_entry *entry = must_calloc(1, sizeof *entry);
    struct reply reply = {.out = &entry->reply, .version = RESP2, .limit = SIZE_MAX};
    reply_array(&reply, ENTRY_FIELDS);
    reply_integer(&reply, slowlog->total++);
    reply_integer(&reply, host->wall_ms(host) / 1000);
    reply_integer(&reply, (int64_t)time_us);
    reply_words(&reply, call);
    reply_text(&reply, report.peer_address);
    const char *name = call->connection->name != NULL ? call->connection->name : "";
    reply_bulk(&reply, (struct slice){name, strnlen(name, MAX_WORD_SIZE)});

    TAILQ_INSERT_HEAD(&slowlog->entries, entry, siblings);
    slowlog->length++;
    trim(slowlog, slowlog->max_length);
}

/* The length may have been set lower since the last entry. */
static struct slowlog *slowlog_of(const struct call *call)
{
    struct slowlog *slowlog = &call->instance->activity.slowlog;
    trim(slowlog, slowlog->max_length);
    return slowlog;
}

static void run_get(struct call *call)
{
    const struct slowlog *slowlog = slowlog_of(call);
    int64_t count = DEFAULT_COUNT;
    if (call->argc > 3) {
        reply_error(call->reply, "ERR unknown subcommand or wrong number of arguments for 'get'. "
                                 "Try SLOWLOG HELP.");
        return;
    }
    if (call->argc == 3 && (!resp_parse_integer(call->argv[2], &count) || count < -1)) {
        reply_error(call->reply, "ERR count should be greater than or equal to -1");
        return;
    }
    count = count < 0 ? slowlog->length : MIN(count, slowlog->length);
    reply_array(call->reply, (size_t)count);
    for (const struct slow_entry *entry = TAILQ_FIRST(&slowlog->entries);
         count-- > 0 && reply_is_wanted(call->reply); entry = TAILQ_NEXT(entry, siblings))
        buffer_append(call->reply->out, entry->reply.data, entry->reply.size);
}

static void run_len(struct call *call)
{
    reply_integer(call->reply, slowlog_of(call)->length);
}

static void run_reset(struct call *call)
{
    slowlog_clear(slowlog_of(call));
    run_ok(call);
}

/* Redis's latency monitor is off unless it is configured, and then it answers so too. */
static void run_latest(struct call *call)
{
    reply_array(call->reply, 0);
}

const struct command slowlog_commands[] = {
    {
        .name = "slowlog",
        .arity = -2,
        .flags = COMMAND_CONTAINER,
        .summary = "Look at the commands that were slow to run on this node.",
    },
    {
        .name = "slowlog|get",
        .arity = -2,
        .flags = COMMAND_ADMIN,
        .summary = "Get the latest entries: 10, as many as given, or all for -1.",
        .run = run_get,
    },
    {
        .name = "slowlog|len",
        .arity = 2,
        .summary = "Count the entries.",
        .run = run_len,
    },
    {
        .name = "slowlog|reset",
        .arity = 2,
        .flags = COMMAND_ADMIN,
        .summary = "Remove all entries.",
        .run = run_reset,
    },
    {
        .name = "latency",
        .arity = -2,
        .flags = COMMAND_CONTAINER,
        .summary = "Ask Redis's latency monitor, which is always off.",
    },
    {
        .name = "latency|latest",
        .arity = 2,
        .summary = "Get no events. The metrics have the latencies.",
        .run = run_latest,
    },
    {0},
};
