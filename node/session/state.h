/* The state that the files of this folder share. sessions.h explains the design. */
#pragma once

#include <sys/queue.h>

#include "node/commands/users.h"
#include "node/commands/window.h"
#include "node/sentinel/services.h"
#include "node/session/freshness.h"
#include "node/session/limits.h"
#include "node/session/pool.h"
#include "node/session/sessions.h"
#include "node/session/waiters.h"
#include "proto/resp/parser.h"

/* What a segment waits for. Each serves for those before it as well. */
enum need {
    NEEDS_NOTHING,
    NEEDS_BARRIER,
    NEEDS_PROPOSAL,
};

/* How its commands are to be answered. Local ones run whatever the verdict, and so do reads
 * whose level the data satisfies. */
enum verdict {
    VERDICT_PENDING,
    VERDICT_RUN,
    VERDICT_REFUSED,
    VERDICT_UNKNOWN,
};

/* The commands that were taken from one client in one turn. */
struct segment {
    struct client *client;
    struct batch *batch; /* while the verdict is pending */
    TAILQ_ENTRY(segment) in_client;
    TAILQ_ENTRY(segment) in_batch;
    enum need need;
    enum verdict verdict;
    uint64_t staleness_ms; /* the least that any of its reads allows */
    bool overtaken; /* a snapshot may have brought writes that the client sent after its reads */
    bool has_writes;
    bool alone;          /* later commands wait until it has been answered */
    struct buffer steps; /* each a struct step, and then the encoded call */
    size_t step_count;
    size_t answered_bytes; /* of `steps` */
};
TAILQ_HEAD(segment_list, segment);

/* What the parser found, so that the origin does not parse again. */
struct step {
    const struct command *command;
    size_t sequel_length;
    struct call_options options;
};

struct batch {
    struct proposal_request proposal;
    struct read_index_request read_index;
    struct sessions *sessions;
    struct segment_list segments;
    LIST_ENTRY(batch) in_sessions;
    uint64_t started_ms;
    uint64_t submitted; /* by the stopwatch */
    size_t step_count;
};

/* What a RAFT WAIT waits for. */
struct awaited {
    uint64_t index;
    uint64_t deadline_ms;
};

struct index_waits {
    LIST_HEAD(, client) clients;
    struct awaited first; /* none of theirs is earlier */
};

/* Why no more of a client's input was taken. */
enum hold {
    HOLD_NONE,       /* it holds no whole command */
    HOLD_TURN,       /* the client has had its share of the turn */
    HOLD_UNANSWERED, /* until earlier commands are answered */
    HOLD_UNREAD,     /* until the client reads */
    HOLD_ROOM,       /* until replication has room; the client is in the `crowded` queue */
};

struct client {
    struct connection connection;
    struct sessions *sessions;
    struct link *link; /* NULL once it is gone */
    LIST_ENTRY(client) in_sessions;
    TAILQ_ENTRY(client) in_awake;
    TAILQ_ENTRY(client) in_crowded;
    TAILQ_ENTRY(client) in_stalled;
    bool awake;
    uint64_t stalled_since_ms; /* 0 unless it neither reads nor is read from */

    struct buffer input;
    size_t taken_bytes; /* of `input` */
    struct resp_parser parser;
    uint64_t taken_in_turn;    /* the last in which it left the `crowded` queue */
    uint64_t crowded_since_ms; /* by applier_waiting_clock_ms() */
    uint64_t overdue_until_ms; /* until then, the input has waited too long and gets TRYAGAIN */
    enum hold hold;
    bool reading;
    bool input_ended;
    bool discarding; /* its input was rejected, and it may still be sending */

    struct segment_list segments;
    size_t unanswered_commands;
    size_t unanswered_bytes;
    size_t open_proposals;
    uint64_t last_proposal; /* the number, from 1, of the latest that it has a segment in */
    size_t sequel_left;     /* calls of the transaction that is being answered */
    bool sequel_runs;
    bool unsettled;        /* a write timed out, and might yet take effect */
    struct waiter *waiter; /* while it is blocked */
    struct awaited awaited;
    LIST_ENTRY(client) in_index_waits;

    struct buffer output;
    struct buffer sending; /* lent to the link */
    size_t counted_bytes;  /* its share of client_buffer_bytes */
    bool output_ended;
    bool closing;
};
TAILQ_HEAD(client_queue, client);

struct sessions {
    struct proposal_request round;
    struct instance *instance;
    uint64_t request_timeout_ms;
    uint64_t turn;
    uint64_t now_ms; /* as of the latest turn */
    int64_t wall_ms;
    struct freshness freshness;
    bool broken; /* the data must not be served */
    bool refusing;
    bool finished;

    LIST_HEAD(, client) clients;
    struct client_queue awake;   /* those with something to do in the next turn */
    struct client_queue crowded; /* those that wait for room, longest first */
    struct client_queue stalled; /* longest first */
    struct waiters waiters;
    struct index_waits index_waits;
    struct services services;
    struct announcer announcer;

    /* What has been gathered. A batch is NULL until it has a segment. */
    struct batch *barrier_batch;
    struct batch *proposal_batch;
    struct buffer proposal;
    bool has_ready_reads; /* in segments that wait for no batch */
    uint64_t waited_ms;   /* for room, by the commands that are being gathered */
    LIST_HEAD(, batch) batches;
    uint64_t proposals_submitted;
    uint64_t proposals_ended;
    uint64_t gather_until_ms; /* after that, proposal_batch waits for no earlier proposal */

    /* For each call in the window: its segment, and where its step ends. */
    struct window window;
    struct {
        struct segment *segment;
        size_t end;
        bool may_wait;
    } places[WINDOW_SIZE];

    struct resp_command parsed;
    struct buffer translation; /* scratch for the call that is being taken */
    struct pool pool;
    struct segment_list spare_segments;
    size_t spare_segment_count;
};

static inline struct client *client_of(struct connection *connection)
{
    return CONTAINER_OF(connection, struct client, connection);
}

/* Whether a read at this level may be served without a barrier. */
static inline bool sessions_are_fresh(const struct sessions *sessions, uint64_t staleness_ms,
                                      uint64_t now_ms)
{
    return freshness_suffices(&sessions->freshness, staleness_ms, now_ms) && !sessions->refusing &&
           !applier_is_loading(sessions->instance->applier);
}

static inline size_t client_unread_bytes(const struct client *client)
{
    return client->output.size + client->sending.size;
}

static inline bool client_is_backed_up(const struct client *client)
{
    size_t unread = client_unread_bytes(client);
    return unread >= STRANGER_BYTES && (unread >= UNREAD_PAUSE_BYTES || client_is_stranger(client));
}

static inline struct slice client_backlog(const struct client *client)
{
    if (client->input.size == 0)
        return (struct slice){"", 0};
    return (struct slice){client->input.data + client->taken_bytes,
                          client->input.size - client->taken_bytes};
}

/* client.c */

/* Has the client looked at in the next turn. */
void client_wake(struct client *client);
void client_set_hold(struct client *client, enum hold hold);

/* Gives its input or output a spare buffer, unless it is a stranger, since that may be large. */
void client_lend(struct client *client, struct buffer *buffer);

/* Forgets the input that has not been taken, and accepts no more. */
void client_drop_input(struct client *client);

/* Sends its output, and pauses, resumes, closes or frees it as its state asks. */
void client_flush(struct client *client);
void client_free(struct client *client);

/* Closes the clients that hold the most, until all of them together are within their limit. */
void clients_evict(struct sessions *sessions);

/* For the instance. */
void client_report(struct connection *connection, struct connection_report *report);
void client_wake_connection(struct connection *connection);
void client_resume_after_job(struct connection *connection);

/* segment.c */

/* Starts a segment at the end of the client's list. */
struct segment *segment_open(struct client *client);

/* Appends a parsed call as a step, and returns the call's encoding, valid until the next. */
struct slice step_encode(const struct call *call, struct buffer *steps);

/* Leaves `in` at the encoded call. */
struct step step_decode(struct unpacker *in);

/* Returns what step_encode() does. */
struct slice segment_add(struct segment *segment, const struct call *call);
void segment_add_steps(struct segment *segment, struct slice steps, size_t count);

/* Runs a call that writes nothing, and gives an error instead of a reply that is too large. */
void answer_at_once(struct call *call, struct client *client);

/* The error for a command that the cluster did not get done. */
const char *failure_text(const struct instance *instance, bool may_take_effect);

/* Takes a pending segment out of its batch, with this verdict. */
void segment_decide(struct segment *segment, enum verdict verdict);

/* Answers the client's segments as far as they have verdicts, or at least puts them in the window.
 * With `may_wait`, it leaves off where the client has too much unread. */
void segments_answer(struct client *client, bool may_wait);

/* Answers what is left in the window. */
void segments_drain(struct sessions *sessions);

/* Frees the segments that have been answered. */
void segments_retire(struct client *client);
void segment_free(struct segment *segment);

/* batch.c */

/* Call this before opening a segment, since a proposal takes only one from each client. */
void batches_make_way(struct client *client);

/* Puts a complete segment into the batch that it needs. */
void batches_add(struct sessions *sessions, struct segment *segment);

/* The segments that are added from now on have waited this long for room. */
void batches_set_waited(struct sessions *sessions, uint64_t waited_ms);

/* Hands what has been gathered to replication, and a barrier if freshness asks for one. A small
 * proposal may stay behind, and then this must be called again by `gather_until_ms`. */
void batches_submit(struct sessions *sessions);
void batch_free(struct batch *batch);

/* queue.c */

/* Answers for a call that has been queued. */
extern const struct command queued_command;

/* Fails if the transaction has become too large. */
bool queue_add(struct transaction *transaction, const struct call *call, struct error *error);

/* If a transaction is open, its EXEC will fail. */
void queue_abort(struct transaction *transaction);

/* Adds the queued calls behind their opening call, and resets the transaction. */
void queue_move_to_segment(struct transaction *transaction, struct segment *segment);

/* read_levels.c */

/* Answers each RAFT WAIT that is over. */
void index_waits_turn(struct sessions *sessions);

/* intake.c */

/* Answers all the input that has not been taken with one error, and ends the connection. */
void intake_refuse_rest(struct client *client, const char *text);

/* Takes as many commands from the client's input as its limits allow, and sets its hold. */
void intake_run(struct client *client);

/* The input that the client has waiting for the cluster has waited for too long. */
void intake_mark_overdue(struct client *client);
