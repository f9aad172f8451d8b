/* Stores a client's commands until they have a verdict, and then answers them. The segments of
 * many clients pass through one window, so that clients which do not pipeline are prefetched for
 * too. Replies go straight into the client's output, since they are made in order. */
#include <stdlib.h>
#include <sys/param.h>

#include "node/commands/growth.h"
#include "node/session/state.h"

enum {
    MAX_SPARE_SEGMENTS = 1024
};

struct segment *segment_open(struct client *client)
{
    struct sessions *sessions = client->sessions;
    struct segment *segment = TAILQ_FIRST(&sessions->spare_segments);
    if (segment != NULL) {
        TAILQ_REMOVE(&sessions->spare_segments, segment, in_client);
        sessions->spare_segment_count--;
    } else {
        segment = must_malloc(sizeof *segment);
    }
    *segment = (struct segment){.client = client, .staleness_ms = STALENESS_ANY};
    pool_lend(&sessions->pool, &segment->steps);
    TAILQ_INSERT_TAIL(&client->segments, segment, in_client);
    return segment;
}

void segment_free(struct segment *segment)
{
    struct client *client = segment->client;
    struct sessions *sessions = client->sessions;
    client->unanswered_commands -= segment->step_count;
    client->unanswered_bytes -= segment->steps.size;
    TAILQ_REMOVE(&client->segments, segment, in_client);
    pool_reclaim(&sessions->pool, &segment->steps);
    if (sessions->spare_segment_count < MAX_SPARE_SEGMENTS) {
        TAILQ_INSERT_HEAD(&sessions->spare_segments, segment, in_client);
        sessions->spare_segment_count++;
    } else {
        free(segment);
    }
}

struct slice step_encode(const struct call *call, struct buffer *steps)
{
    struct step step = {call->command, call->sequel_length, call->options};
    buffer_append(steps, &step, sizeof step);
    size_t start = steps->size;
    call_encode(call, steps);
    return (struct slice){steps->data + start, steps->size - start};
}

struct step step_decode(struct unpacker *in)
{
    struct step step;
    struct slice stored = unpack_raw(in, sizeof step);
    assert(stored.size == sizeof step);
    memcpy(&step, stored.data, sizeof step);
    return step;
}

static void count_steps(struct segment *segment, size_t count, size_t bytes)
{
    segment->step_count += count;
    segment->client->unanswered_commands += count;
    segment->client->unanswered_bytes += bytes;
}

struct slice segment_add(struct segment *segment, const struct call *call)
{
    struct slice encoded = step_encode(call, &segment->steps);
    count_steps(segment, 1, sizeof(struct step) + encoded.size);
    return encoded;
}

void segment_add_steps(struct segment *segment, struct slice steps, size_t count)
{
    buffer_append(&segment->steps, steps.data, steps.size);
    count_steps(segment, count, steps.size);
}

void segment_decide(struct segment *segment, enum verdict verdict)
{
    TAILQ_REMOVE(&segment->batch->segments, segment, in_batch);
    segment->batch = NULL;
    segment->verdict = verdict;
    client_wake(segment->client);

    /* Reads that only waited for their place were fresh enough a request timeout ago. */
    while (verdict != VERDICT_RUN && (segment = TAILQ_NEXT(segment, in_client)) != NULL &&
           segment->need == NEEDS_NOTHING)
        segment->verdict = VERDICT_REFUSED;
}

/* How long `output` may become. */
static size_t output_limit(const struct client *client)
{
    return UNREAD_MAX_BYTES - MIN(client->sending.size, UNREAD_MAX_BYTES);
}

static void run_or_replace_reply(struct call *call, struct client *client, size_t limit,
                                 const char *error)
{
    size_t start = client->output.size;
    call->reply->limit = limit;
    growth_run_write(call);
    call->reply->limit = SIZE_MAX;
    if (client->output.size > limit) {
        client->output.size = start;
        reply_error(call->reply, error);
    }
}

static void run_within_limit(struct call *call, struct client *client)
{
    run_or_replace_reply(call, client, output_limit(client),
                         "ERR the reply would leave more than 512 MB unread on this connection; "
                         "ask for less at a time");
}

/* One pop says no more than the data that it removes, but a pipeline can copy and pop for ever. */
static void run_write(struct call *call, struct client *client)
{
    if (client->output.size < output_limit(client))
        growth_run_write(call);
    else
        run_or_replace_reply(call, client, client->output.size + SHORT_REPLY_BYTES,
                             "ERR the command took effect, but its reply was dropped: more than "
                             "512 MB are unread on this connection");
}

const char *failure_text(const struct instance *instance, bool may_take_effect)
{
    if (applier_status(instance->applier)->out_of_space)
        return may_take_effect
                   ? "TIMEOUT a disk in the cluster is full; the write may or may not take effect"
                   : "TRYAGAIN a disk in the cluster is full; the command did not take effect";
    return may_take_effect
               ? "TIMEOUT the cluster did not confirm the write in time; it may or may not take "
                 "effect"
               : "TRYAGAIN the cluster is not available; the command did not take effect";
}

static bool may_run(const struct call *call, const struct segment *segment)
{
    const struct sessions *sessions = segment->client->sessions;
    struct host *host = call->instance->host;
    unsigned flags = call->command->flags;
    if ((flags & COMMAND_WRITE) != 0)
        return segment->verdict == VERDICT_RUN;
    if ((flags & COMMAND_READ) == 0 || (flags & COMMAND_BEST_EFFORT) != 0)
        return true;
    if (segment->verdict == VERDICT_RUN)
        return !sessions->broken;
    return !segment->overtaken &&
           sessions_are_fresh(sessions, segment->staleness_ms, host->monotonic_ms(host));
}

static void run(struct call *call, const struct segment *segment)
{
    bool has_log_time = segment->need == NEEDS_PROPOSAL && segment->verdict == VERDICT_RUN;
    call->instance->read_time_ms = has_log_time ? 0 : segment->client->sessions->wall_ms;
    if ((call->command->flags & COMMAND_WRITE) != 0)
        run_write(call, segment->client);
    else if (call->sequel_length > 0 || call->command == &wait_command)
        call->command->run(call);
    else
        run_within_limit(call, segment->client);
    call->instance->read_time_ms = 0;
}

static void note_answer(const struct call *call, const struct client *client, uint64_t started,
                        size_t reply_start)
{
    struct instance *instance = call->instance;
    struct slice reply = {0};
    if (client->output.size > reply_start)
        reply =
            (struct slice){client->output.data + reply_start, client->output.size - reply_start};
    activity_note(&instance->activity, call,
                  stopwatch_ns_since(&instance->process.stopwatch, started), reply);
}

void answer_at_once(struct call *call, struct client *client)
{
    size_t reply_start = client->output.size;
    uint64_t started = stopwatch_start(&call->instance->process.stopwatch);
    run_within_limit(call, client);
    note_answer(call, client, started, reply_start);
}

static void answer(struct call *call, const struct segment *segment, bool runs)
{
    bool writes = (call->command->flags & COMMAND_WRITE) != 0;
    size_t reply_start = segment->client->output.size;
    uint64_t started = stopwatch_start(&call->instance->process.stopwatch);
    if (runs)
        run(call, segment);
    else
        reply_error(call->reply,
                    failure_text(call->instance, writes && segment->verdict == VERDICT_UNKNOWN));
    note_answer(call, segment->client, started, reply_start);
}

static void answer_or_skip(struct call *call, const struct segment *segment)
{
    struct client *client = segment->client;
    if (client->sequel_left == 0) {
        answer(call, segment, may_run(call, segment));
        client->sequel_left = call->sequel_length;
        client->sequel_runs = call->sequel_runs;
        return;
    }
    client->sequel_left--;
    if (client->sequel_runs)
        answer(call, segment, true);
}

/* Not in the middle of a transaction, whose reads must all see one state. */
static bool should_wait(const struct client *client)
{
    return client_is_backed_up(client) && client->sequel_left == 0;
}

void segments_drain(struct sessions *sessions)
{
    struct window *window = &sessions->window;
    window_prefetch(window);
    for (size_t i = 0; i < window->count; i++) {
        struct segment *segment = sessions->places[i].segment;
        /* Nothing is sent meanwhile, so once one call is left for later, so are all behind it. */
        if (sessions->places[i].may_wait && should_wait(segment->client))
            continue;
        answer_or_skip(&window->calls[i], segment);
        segment->answered_bytes = sessions->places[i].end;
    }
    window_clear(window);
}

static void add_to_window(struct segment *segment, struct unpacker *in, bool may_wait)
{
    struct sessions *sessions = segment->client->sessions;
    struct step step = step_decode(in);
    size_t place = sessions->window.count;
    uint64_t code;
    struct call *call = window_add(&sessions->window, in, &code);
    assert(call != NULL);
    call->command = step.command;
    call->sequel_length = step.sequel_length;
    call->options = step.options;
    call->connection = &segment->client->connection;
    call->reply = &call->connection->reply;
    sessions->places[place].segment = segment;
    sessions->places[place].end = segment->steps.size - in->left;
    sessions->places[place].may_wait = may_wait;
}

void segments_answer(struct client *client, bool may_wait)
{
    struct sessions *sessions = client->sessions;
    for (struct segment *segment = TAILQ_FIRST(&client->segments);
         segment != NULL && segment->verdict != VERDICT_PENDING;
         segment = TAILQ_NEXT(segment, in_client)) {
        pool_lend(&sessions->pool, &client->output);
        struct unpacker in = unpacker_of(buffer_slice(&segment->steps));
        unpack_raw(&in, segment->answered_bytes);
        while (in.left > 0) {
            if (may_wait && should_wait(client))
                return;
            add_to_window(segment, &in, may_wait);
            if (sessions->window.count == WINDOW_SIZE)
                segments_drain(sessions);
        }
    }
}

void segments_retire(struct client *client)
{
    struct segment *segment = TAILQ_FIRST(&client->segments);
    while (segment != NULL && segment->answered_bytes == segment->steps.size) {
        struct segment *next = TAILQ_NEXT(segment, in_client);
        segment_free(segment);
        segment = next;
    }
}
