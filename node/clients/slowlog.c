/* An entry is kept as its reply, which is the same in RESP2 and RESP3. */
#include "node/clients/slowlog.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_WORDS = 32,
    MAX_WORD_SIZE = 128,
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
    return call->argc - (call->command->keys.wrapped_at != NULL);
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

void slowlog_add(struct slowlog *slowlog, const struct call *call, uint64_t time_us,
                 int64_t wall_ms, const char *client_address, const char *client_name)
{
    struct slow_entry *entry = must_calloc(1, sizeof *entry);
    struct reply reply = {.out = &entry->reply, .version = RESP2, .limit = SIZE_MAX};
    reply_array(&reply, ENTRY_FIELDS);
    reply_integer(&reply, slowlog->total++);
    reply_integer(&reply, wall_ms / 1000);
    reply_integer(&reply, (int64_t)time_us);
    reply_words(&reply, call);
    reply_text(&reply, client_address);
    const char *name = client_name != NULL ? client_name : "";
    reply_bulk(&reply, (struct slice){name, strnlen(name, MAX_WORD_SIZE)});

    TAILQ_INSERT_HEAD(&slowlog->entries, entry, siblings);
    slowlog->length++;
    trim(slowlog, slowlog->max_length);
}

int64_t slowlog_length(struct slowlog *slowlog)
{
    trim(slowlog, slowlog->max_length); /* which may have been set lower since the last entry */
    return slowlog->length;
}

void slowlog_reply(struct slowlog *slowlog, int64_t count, struct reply *reply)
{
    count = MIN(count, slowlog_length(slowlog));
    reply_array(reply, (size_t)count);
    for (const struct slow_entry *entry = TAILQ_FIRST(&slowlog->entries);
         count-- > 0 && reply_is_wanted(reply); entry = TAILQ_NEXT(entry, siblings))
        buffer_append(reply->out, entry->reply.data, entry->reply.size);
}
