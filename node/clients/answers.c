#include "node/clients/answers.h"

#include "node/clients/resends.h"

#include "node/commands/limits.h"

#define REPLY_TOO_LARGE                                                                            \
    "ERR the reply would leave more than 512 MB unread on this connection; ask for less at a time"
#define REPLY_DROPPED                                                                              \
    "ERR the command took effect, but its reply was dropped: more than 512 MB are unread on this " \
    "connection"

/* A reply that is being written. */
struct answer {
    struct connection *connection;
    size_t start;     /* in the output */
    uint64_t started; /* by the stopwatch */
};

struct answers {
    struct sink sink;
    struct instance *instance;
    bool may_wait;
    struct burst_queue due;
    struct burst *burst;   /* the one being gone through */
    struct unpacker steps; /* what is left of it */
    struct answer write;

    /* As they were at the latest transaction's header, for when it is undone. */
    struct {
        struct answer answer;
        unsigned database;
        enum resp_version version;
    } header;

    /* For each call of the machine's batch. */
    struct origin_place {
        struct burst *burst;
        size_t end; /* of its step */
        size_t body_length;
    } places[PREFETCH_BATCH_SIZE];
};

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

void answer_note(const struct call *call, const struct connection *connection, uint64_t time_ns,
                 bool failed)
{
    struct instance *instance = connection->instance;
    struct slowlog *slowlog = &instance->activity.slowlog;
    activity_note(&instance->activity, call->command, time_ns, failed);
    if (slowlog_takes(slowlog, time_ns / NS_PER_US) && call->command->name != NULL &&
        call->argc > 0)
        slowlog_add(slowlog, call, time_ns / NS_PER_US, host_wall_ms(instance->host),
                    connection_ends(connection).peer, connection->name);
}

/* How long the output may become. */
static size_t output_limit(const struct connection *connection)
{
    return UNREAD_MAX_BYTES - MIN(connection->sending.size, UNREAD_MAX_BYTES);
}

static struct answer begin(struct call *call, struct connection *connection, size_t limit)
{
    call->reply = &connection->reply;
    call->reply->limit = limit;
    return (struct answer){connection, connection->output.size,
                           stopwatch_start(&connection->instance->process.stopwatch)};
}

/* A reply that has passed its limit is replaced by the error. */
static void end(struct answer answer, struct call *call, const char *error)
{
    struct buffer *output = &answer.connection->output;
    bool is_too_large = output->size > call->reply->limit;
    call->reply->limit = SIZE_MAX;
    if (is_too_large) {
        output->size = answer.start;
        reply_error(call->reply, error);
    }
    bool failed = output->size > answer.start && output->data[answer.start] == '-';
    if (failed)
        resends_note_error(answer.connection, answer.start);
    answer_note(call, answer.connection,
                stopwatch_ns_since(&answer.connection->instance->process.stopwatch, answer.started),
                failed);
}

void answer_at_once(struct call *call, struct connection *connection)
{
    /* A header that runs must be able to say so, as its body's replies follow. */
    struct answer answer =
        begin(call, connection, call->body_length > 0 ? SIZE_MAX : output_limit(connection));
    if (call->command->run_local != NULL)
        call->command->run_local(call, connection);
    else if ((call->command->flags & (COMMAND_READ | COMMAND_INTERNAL)) == COMMAND_READ)
        call_run_read(call);
    else
        call_run(call);
    end(answer, call, REPLY_TOO_LARGE);
}

static struct answers *answers_of(struct sink *sink)
{
    return CONTAINER_OF(sink, struct answers, sink);
}

/* Not in the middle of a transaction, whose reads must all see one state. Nothing is sent during a
 * run, so once one of a client's calls waits, so do all behind it. */
static bool should_wait(const struct answers *answers, const struct burst *burst)
{
    return answers->may_wait && !answers->sink.in_transaction &&
           connection_is_backed_up(burst->pipeline->connection);
}

static enum sink_next next(struct sink *sink, struct prefetch_batch *batch)
{
    struct answers *answers = answers_of(sink);
    while (answers->steps.left == 0 || should_wait(answers, answers->burst)) {
        answers->steps.left = 0;
        answers->burst = TAILQ_FIRST(&answers->due);
        if (answers->burst == NULL)
            return SINK_END;
        TAILQ_REMOVE(&answers->due, answers->burst, in_queue);
        answers->steps = unpacker_of(buffer_slice(&answers->burst->steps.bytes));
        unpack_raw(&answers->steps, answers->burst->answered_bytes);
    }

    struct burst *burst = answers->burst;
    struct call *call = &batch->calls[batch->count];
    struct step step = steps_take(&answers->steps, call, answers->instance->keyspace,
                                  &batch->argument_lists[batch->count]);
    answers->places[batch->count] = (struct origin_place){
        burst, burst->steps.bytes.size - answers->steps.left, step.body_length};
    if ((step.command->flags & COMMAND_WRITE) != 0) {
        if (burst->fate == FATE_RUN)
            return SINK_WRITE;
        *call = (struct call){0};
    }
    call->command = step.command;
    call->context = &answers->instance->context;
    return SINK_OWN;
}

static void pass_step(struct sink *sink, size_t place)
{
    const struct origin_place *own = &answers_of(sink)->places[place];
    own->burst->answered_bytes = own->end;
}

static bool may_run(const struct call *call, const struct burst *burst)
{
    const struct instance *instance = burst->pipeline->connection->instance;
    unsigned flags = call->command->flags;
    if ((flags & COMMAND_WRITE) != 0)
        return false; /* or it would have come from the log */
    if ((flags & COMMAND_READ) == 0 || (flags & COMMAND_BEST_EFFORT) != 0)
        return true;
    if (burst->fate == FATE_RUN)
        return !instance->broken;
    return !burst->overtaken && instance_is_fresh(instance, burst->staleness_ms,
                                                  instance->host->monotonic_ms(instance->host));
}

static void run_own(struct sink *sink, struct call *call, size_t place)
{
    struct answers *answers = answers_of(sink);
    const struct burst *burst = answers->places[place].burst;
    struct connection *connection = burst->pipeline->connection;
    if (should_wait(answers, burst))
        return;
    pass_step(sink, place);
    call->body_length = answers->places[place].body_length;
    if (sink->in_transaction || may_run(call, burst)) {
        bool has_log_time = burst->need == NEEDS_PROPOSAL && burst->fate == FATE_RUN;
        call->context->clock_us = has_log_time ? 0 : answers->instance->clock_us;
        answer_at_once(call, connection);
        return;
    }
    struct answer answer = begin(call, connection, SIZE_MAX);
    bool is_write = (call->command->flags & COMMAND_WRITE) != 0;
    reply_error(call->reply,
                failure_text(answers->instance, is_write && burst->fate == FATE_UNKNOWN));
    end(answer, call, REPLY_TOO_LARGE);
}

/* One pop says no more than the data that it removes, but a pipeline can copy and pop for ever. */
static void begin_write(struct sink *sink, struct call *call, size_t place)
{
    struct answers *answers = answers_of(sink);
    struct connection *connection = answers->places[place].burst->pipeline->connection;
    size_t size = connection->output.size;
    call->body_length = answers->places[place].body_length;
    answers->write = begin(call, connection,
                           size < output_limit(connection) ? SIZE_MAX : size + SHORT_REPLY_BYTES);
    if (call->body_length > 0) {
        answers->header.answer = answers->write;
        answers->header.database = connection->database;
        answers->header.version = connection->reply.version;
    }
}

static void end_write(struct sink *sink, struct call *call, size_t place)
{
    end(answers_of(sink)->write, call, REPLY_DROPPED);
    pass_step(sink, place);
}

static void abort_transaction(struct sink *sink, const char *error)
{
    const struct answers *answers = answers_of(sink);
    struct connection *connection = answers->header.answer.connection;
    connection->database = answers->header.database;
    connection->reply.version = answers->header.version;
    reply_replace(&connection->reply, answers->header.answer.start, error);
}

struct answers *answers_create(struct instance *instance)
{
    struct answers *answers = must_calloc(1, sizeof *answers);
    answers->sink =
        (struct sink){next, run_own, begin_write, end_write, pass_step, abort_transaction, false};
    answers->instance = instance;
    TAILQ_INIT(&answers->due);
    return answers;
}

void answers_add(struct answers *answers, struct pipeline *pipeline)
{
    for (struct burst *burst = TAILQ_FIRST(&pipeline->bursts);
         burst != NULL && burst->fate != FATE_PENDING; burst = TAILQ_NEXT(burst, in_pipeline)) {
        pool_lend(&answers->instance->pool, &pipeline->connection->output);
        TAILQ_INSERT_TAIL(&answers->due, burst, in_queue);
    }
}

struct sink *answers_sink(struct answers *answers)
{
    answers->instance->context.version =
        applier_status(answers->instance->applier)->cluster_version;
    answers->instance->context.room_bytes = instance_room_bytes(answers->instance);
    answers->may_wait = false;
    return &answers->sink;
}

void answers_run(struct answers *answers, bool may_wait)
{
    struct sink *sink = answers_sink(answers);
    answers->may_wait = may_wait;
    machine_read(answers->instance->machine, sink);
}
