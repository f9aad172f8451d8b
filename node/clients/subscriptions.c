#include "node/clients/subscriptions.h"

#include <sys/param.h>

#include "node/commands/glob.h"

enum {
    MAX_SUBSCRIPTIONS = 64,
    MAX_NAME_BYTES = 256,
    MAX_UNREAD_MESSAGE_BYTES = 256 << 10,
};

struct subscription {
    bool is_pattern;
    struct slice name;
};

static bool unpack_subscription(struct unpacker *in, struct subscription *subscription)
{
    if (in->left == 0)
        return false;
    subscription->is_pattern = unpack_varint(in) != 0;
    subscription->name = unpack_bytes(in);
    return true;
}

static size_t count_of(const struct buffer *list)
{
    size_t count = 0;
    struct unpacker in = unpacker_of(buffer_slice(list));
    for (struct subscription each; unpack_subscription(&in, &each);)
        count++;
    return count;
}

static void add(struct buffer *list, struct subscription subscription)
{
    pack_varint(list, subscription.is_pattern);
    pack_bytes(list, subscription.name);
}

static void drop(struct buffer *list, struct subscription unwanted)
{
    struct buffer kept = {0};
    struct unpacker in = unpacker_of(buffer_slice(list));
    for (struct subscription each; unpack_subscription(&in, &each);) {
        if (each.is_pattern != unwanted.is_pattern || !slice_equal(each.name, unwanted.name))
            add(&kept, each);
    }
    buffer_release(list);
    *list = kept;
}

static void reply_push(struct reply *reply, size_t count, const char *kind)
{
    if (reply_is_wanted(reply))
        resp_write_header(reply->out, reply->version == RESP3 ? '>' : '*', (int64_t)count);
    reply_text(reply, kind);
}

/* `name` is NULL if there was nothing to unsubscribe from. */
static void confirm(struct call *call, struct connection *connection, const struct slice *name)
{
    reply_push(call->reply, 3, call->command->name);
    if (name != NULL)
        reply_bulk(call->reply, *name);
    else
        reply_null(call->reply);
    reply_integer(call->reply, (int64_t)count_of(&connection->subscriptions));
}

static bool is_about_patterns(const struct call *call)
{
    return call->command->name[0] == 'p';
}

static bool parse_names(struct call *call, struct error *error)
{
    bool fits = call->argc - 1 <= MAX_SUBSCRIPTIONS;
    for (size_t at = 1; fits && at < call->argc; at++)
        fits = call->argv[at].size <= MAX_NAME_BYTES;
    return fits || error_set(error, 0, "ERR a connection may have %d subscriptions of %d bytes",
                             MAX_SUBSCRIPTIONS, MAX_NAME_BYTES);
}

static void run_subscribe(struct call *call, struct connection *connection)
{
    struct buffer *list = &connection->subscriptions;
    for (size_t at = 1; at < call->argc; at++) {
        struct subscription subscription = {is_about_patterns(call), call->argv[at]};
        drop(list, subscription);
        if (count_of(list) == MAX_SUBSCRIPTIONS) {
            reply_error(call->reply, "ERR this connection has too many subscriptions");
            return;
        }
        add(list, subscription);
        confirm(call, connection, &call->argv[at]);
    }
}

static void unsubscribe(struct call *call, struct connection *connection, struct slice name)
{
    drop(&connection->subscriptions, (struct subscription){is_about_patterns(call), name});
    confirm(call, connection, &name);
}

static void unsubscribe_from_all(struct call *call, struct connection *connection)
{
    const struct buffer *list = &connection->subscriptions;
    struct buffer before = {0};
    buffer_append(&before, list->data, list->size);
    struct unpacker in = unpacker_of(buffer_slice(&before));
    for (struct subscription each; unpack_subscription(&in, &each);) {
        if (each.is_pattern == is_about_patterns(call))
            unsubscribe(call, connection, each.name);
    }
    if (list->size == before.size)
        confirm(call, connection, NULL);
    buffer_release(&before);
}

static void run_unsubscribe(struct call *call, struct connection *connection)
{
    if (call->argc == 1)
        unsubscribe_from_all(call, connection);
    for (size_t at = 1; at < call->argc; at++)
        unsubscribe(call, connection, call->argv[at]);
}

static void deliver(struct connection *connection, struct slice channel, const char *message)
{
    struct reply *reply = &connection->reply;
    struct unpacker in = unpacker_of(buffer_slice(&connection->subscriptions));
    for (struct subscription each; unpack_subscription(&in, &each);) {
        if (each.is_pattern ? !glob_matches(each.name, channel) : !slice_equal(each.name, channel))
            continue;
        reply_push(reply, each.is_pattern ? 4 : 3, each.is_pattern ? "pmessage" : "message");
        if (each.is_pattern)
            reply_bulk(reply, each.name);
        reply_bulk(reply, channel);
        reply_text(reply, message);
    }
}

void subscriptions_publish(struct instance *instance, const char *channel, const char *message)
{
    for (struct connection *each = TAILQ_FIRST(&instance->connections); each != NULL;
         each = TAILQ_NEXT(each, in_instance)) {
        if (each->subscriptions.size == 0 || each->ending != ENDING_NOT)
            continue;
        size_t unread_bytes = connection_unread_bytes(each);
        size_t start = each->reply.out->size;
        deliver(each, slice_of(channel), message);
        each->unread_message_bytes =
            MIN(each->unread_message_bytes, unread_bytes) + each->reply.out->size - start;
        if (each->unread_message_bytes > MAX_UNREAD_MESSAGE_BYTES)
            each->ending = ENDING_AT_ONCE;
        connection_wake(each);
    }
}

#define ROW(word, words, handler, text)                                                            \
    {                                                                                              \
        .name = (word), .arity = (words), .flags = COMMAND_ALONE | COMMAND_SUBSCRIBER,             \
        .summary = (text), .parse = parse_names, .run_local = (handler),                           \
    }

const struct command subscription_commands[] = {
    ROW("subscribe", -2, run_subscribe, "Listen for Sentinel's announcements on these channels."),
    ROW("psubscribe", -2, run_subscribe, "Listen on the channels that match these patterns."),
    ROW("unsubscribe", -1, run_unsubscribe, "Stop listening on these channels, or on all."),
    ROW("punsubscribe", -1, run_unsubscribe, "Stop listening for these patterns, or for all."),
    {0},
};
