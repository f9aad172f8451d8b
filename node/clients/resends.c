#include "node/clients/resends.h"

#define TRYAGAIN "-TRYAGAIN"

static bool starts_with_words(struct slice error, const char *words)
{
    size_t size = strlen(words);
    return error.size > size && memcmp(error.data, words, size) == 0 &&
           (error.data[size] == ' ' || error.data[size] == '\r');
}

static bool invites_resend(struct slice error)
{
    static const char *const invitations[] = {
        TRYAGAIN,
        "-LOADING",
        "-READONLY",
        "-MASTERDOWN",
        "-CLUSTERDOWN",
        "-NOREPLICAS",
        "-ERR max number of clients reached",
    };
    for (size_t i = 0; i < COUNT_OF(invitations); i++) {
        if (starts_with_words(error, invitations[i]))
            return true;
    }
    return false;
}

/* Without its line end. */
static struct slice error_at(const struct buffer *output, size_t start)
{
    const char *text = output->data + start;
    return (struct slice){text, (size_t)((char *)memchr(text, '\r', output->size - start) - text)};
}

static struct slice rest_from(const struct buffer *output, size_t start)
{
    return (struct slice){output->data + start, output->size - start};
}

/* What makes an error safe: `cut` bytes at its start give way to `head`, and `tail` is added. */
struct rewording {
    size_t cut;
    struct slice head, tail;
};

static struct rewording rewording_of(struct slice error)
{
    if (!starts_with_words(error, TRYAGAIN))
        return (struct rewording){1, slice_of("-ERR "), slice_of("")};
    return (struct rewording){strlen(TRYAGAIN), slice_of("-TIMEOUT"),
                              slice_of(" (its pipeline is not safe to send again)")};
}

static char *put_before(char *end, const char *data, size_t size)
{
    return memmove(end - size, data, size);
}

/* In place, and so from the back, since each grows. `starts` get their new values. */
static void reword(struct buffer *output, size_t *starts, size_t count)
{
    size_t growth = 0;
    for (size_t i = 0; i < count; i++) {
        struct rewording change = rewording_of(rest_from(output, starts[i]));
        growth += change.head.size + change.tail.size - change.cut;
    }
    char *to = buffer_reserve(output, growth) + growth;
    for (size_t i = count, end = output->size; i-- > 0;) {
        struct slice error = error_at(output, starts[i]);
        struct rewording change = rewording_of(rest_from(output, starts[i]));
        to = put_before(to, error.data + error.size, end - starts[i] - error.size);
        char *tail = to - change.tail.size; /* which may overlap the text's old place */
        to = put_before(tail, error.data + change.cut, error.size - change.cut);
        memcpy(tail, change.tail.data, change.tail.size);
        to = put_before(to, change.head.data, change.head.size);
        end = starts[i];
        starts[i] = (size_t)(to - output->data);
    }
    output->size += growth;
}

static void count_error(struct connection *connection, size_t start)
{
    activity_note_error(&connection->instance->activity, rest_from(&connection->output, start));
}

void resends_note_error(struct connection *connection, size_t start)
{
    struct resends *resends = &connection->resends;
    if (!invites_resend(rest_from(&connection->output, start))) {
        count_error(connection, start);
    } else if (resends->is_forbidden) {
        reword(&connection->output, &start, 1);
        count_error(connection, start);
    } else {
        if (!resends_hold_output(connection))
            LIST_INSERT_HEAD(&connection->instance->holding, connection, resends.siblings);
        buffer_append(&resends->errors, &start, sizeof start);
    }
}

void connection_fail(struct connection *connection, const char *text)
{
    size_t start = connection->output.size;
    reply_error(&connection->reply, text);
    if (connection->output.size > start)
        resends_note_error(connection, start);
}

void resends_forget_from(struct connection *connection, size_t size)
{
    struct buffer *errors = &connection->resends.errors;
    if (errors->size == 0)
        return;
    while (errors->size > 0 && ((const size_t *)(errors->data + errors->size))[-1] >= size)
        errors->size -= sizeof(size_t);
    if (errors->size == 0) {
        LIST_REMOVE(connection, resends.siblings);
        buffer_release(errors);
    }
}

static void give_verdict(struct connection *connection, bool may_resend)
{
    size_t *starts = (size_t *)connection->resends.errors.data;
    size_t count = connection->resends.errors.size / sizeof *starts;
    if (!may_resend)
        reword(&connection->output, starts, count);
    for (size_t i = 0; i < count; i++)
        count_error(connection, starts[i]);
    resends_forget_from(connection, 0);
}

/* Input could also come while the verdict waits behind earlier output. The transport is asked too,
 * since this thread may have been busy while some came. */
static bool may_take_more(const struct connection *connection)
{
    const struct transaction *transaction = &connection->transaction;
    if (connection_backlog(connection).size > 0)
        return true;
    return !connection->input_ended && ((transaction->write_count > 0 && !transaction->aborted) ||
                                        connection->sending.size > 0 ||
                                        connection->transport->has_input(connection->transport));
}

void resends_judge(struct connection *connection, bool may_yet_write)
{
    struct instance *instance = connection->instance;
    struct resends *resends = &connection->resends;
    uint64_t quiet_ms = connection->input_ended ? 0 : resends->input_ms + QUIET_MS;
    uint64_t deadline_ms = resends->began_ms + instance->request_timeout_ms;
    if (!resends->is_forbidden && !may_yet_write && instance->now_ms >= quiet_ms &&
        !may_take_more(connection)) {
        give_verdict(connection, true);
    } else if (resends->is_forbidden || instance->now_ms >= deadline_ms ||
               instance->flush != NULL) {
        give_verdict(connection, false);
    } else {
        resends->due_ms = instance->now_ms < quiet_ms ? MIN(quiet_ms, deadline_ms) : deadline_ms;
        instance->next_verdict_ms = MIN(instance->next_verdict_ms, resends->due_ms);
    }
}

void resends_turn(struct instance *instance)
{
    if (instance->now_ms < instance->next_verdict_ms)
        return;
    struct alarm alarm = {instance->now_ms, NEVER};
    for (struct connection *each = LIST_FIRST(&instance->holding); each != NULL;
         each = LIST_NEXT(each, resends.siblings)) {
        if (alarm_due(&alarm, each->resends.due_ms))
            connection_wake(each);
    }
    instance->next_verdict_ms = alarm.next_ms;
}

uint64_t resends_next_ms(const struct instance *instance)
{
    return LIST_EMPTY(&instance->holding) ? NEVER : instance->next_verdict_ms;
}
