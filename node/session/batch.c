/* Batches: from the turn that gathers them to the verdict that replication gives them. */
#include <stdlib.h>

#include "node/session/state.h"

enum {
    /* A proposal is closed at this size. Its replies then leave while the next is applied. */
    PROPOSAL_BYTES = 8 << 10,
    KEPT_PROPOSAL_BYTES = 1 << 20,

    /* A smaller one would only wait at the leader for the one before it, and costs nearly as much.
     * So it goes on gathering until that one has ended, or has had this long. */
    GATHER_MS = 2,
};

static void proposal_ended(struct proposal_request *request, enum outcome outcome)
{
    struct batch *batch = CONTAINER_OF(request, struct batch, proposal);
    sessions_end_proposal(batch->sessions, batch, outcome);
}

static void read_index_ended(struct read_index_request *request, bool passed)
{
    struct batch *batch = CONTAINER_OF(request, struct batch, read_index);
    sessions_end_barrier(batch->sessions, batch, passed && !batch->sessions->broken);
}

static struct batch *batch_open(struct sessions *sessions)
{
    struct batch *batch = must_calloc(1, sizeof *batch);
    batch->proposal.failed = proposal_ended;
    batch->read_index.ended = read_index_ended;
    batch->sessions = sessions;
    TAILQ_INIT(&batch->segments);
    LIST_INSERT_HEAD(&sessions->batches, batch, in_sessions);
    batch->started_ms = sessions->now_ms;
    return batch;
}

static void join(struct sessions *sessions, struct batch **batch, struct segment *segment)
{
    if (*batch == NULL)
        *batch = batch_open(sessions);
    segment->batch = *batch;
    (*batch)->step_count += segment->step_count;
    TAILQ_INSERT_TAIL(&(*batch)->segments, segment, in_batch);
}

void batch_free(struct batch *batch)
{
    LIST_REMOVE(batch, in_sessions);
    free(batch);
}

static void submit_proposal(struct sessions *sessions)
{
    struct instance *instance = sessions->instance;
    sessions->proposal_batch->submitted = stopwatch_start(&instance->process.stopwatch);
    histogram_add(&instance->activity.batch_commands, sessions->proposal_batch->step_count, 1);
    histogram_add(&instance->activity.batch_bytes, sessions->proposal.size, 1);
    applier_propose_late(instance->applier, buffer_slice(&sessions->proposal),
                         &sessions->proposal_batch->proposal, sessions->waited_ms);
    instance->statistics.proposals++;
    sessions->proposals_submitted++;
    sessions->gather_until_ms = sessions->now_ms + GATHER_MS;
    sessions->proposal_batch = NULL;
    sessions->proposal.size = 0;
    if (sessions->proposal.capacity > KEPT_PROPOSAL_BYTES)
        buffer_release(&sessions->proposal);
}

/* A proposal has one deadline, so those that have waited longer do not share it with the others. */
void batches_set_waited(struct sessions *sessions, uint64_t waited_ms)
{
    if (waited_ms != sessions->waited_ms && sessions->proposal_batch != NULL)
        submit_proposal(sessions);
    sessions->waited_ms = waited_ms;
}

void batches_make_way(struct client *client)
{
    if (client->last_proposal > client->sessions->proposals_submitted)
        submit_proposal(client->sessions);
}

void batches_add(struct sessions *sessions, struct segment *segment)
{
    /* A read that was held for a proposal may no longer need one, but a barrier starts afresh. */
    if (segment->need == NEEDS_BARRIER && sessions->waited_ms > 0)
        segment->need = NEEDS_PROPOSAL;
    switch (segment->need) {
    case NEEDS_NOTHING:
        segment->verdict = VERDICT_RUN;
        sessions->has_ready_reads = true;
        break;
    case NEEDS_BARRIER:
        join(sessions, &sessions->barrier_batch, segment);
        break;
    case NEEDS_PROPOSAL:
        join(sessions, &sessions->proposal_batch, segment);
        segment->client->open_proposals++;
        segment->client->last_proposal = sessions->proposals_submitted + 1;
        if (sessions->proposal.size >= PROPOSAL_BYTES)
            submit_proposal(sessions);
        break;
    }
}

static bool may_gather_more(const struct sessions *sessions)
{
    return sessions->proposals_ended < sessions->proposals_submitted &&
           sessions->now_ms < sessions->gather_until_ms && !sessions->refusing;
}

void batches_submit(struct sessions *sessions)
{
    if (sessions->proposal_batch != NULL && !may_gather_more(sessions))
        submit_proposal(sessions);
    if (sessions->barrier_batch == NULL && !sessions->refusing &&
        freshness_next_barrier_ms(&sessions->freshness, sessions->instance, sessions->now_ms) <=
            sessions->now_ms)
        sessions->barrier_batch = batch_open(sessions);
    if (sessions->barrier_batch != NULL) {
        sessions->freshness.asked_ms = sessions->now_ms;
        sessions->barrier_batch->submitted =
            stopwatch_start(&sessions->instance->process.stopwatch);
        applier_request_read_index(sessions->instance->applier,
                                   &sessions->barrier_batch->read_index);
        sessions->instance->statistics.barriers++;
        sessions->barrier_batch = NULL;
    }
}

/* What was held back behind a failed batch has waited as long as the batch did. */
static void give_up_on_waiting_input(struct sessions *sessions, const struct batch *failed)
{
    for (struct segment *segment = TAILQ_FIRST(&failed->segments); segment != NULL;
         segment = TAILQ_NEXT(segment, in_batch)) {
        if (segment->client->hold == HOLD_UNANSWERED)
            intake_mark_overdue(segment->client);
    }
    while (!TAILQ_EMPTY(&sessions->crowded))
        intake_mark_overdue(TAILQ_FIRST(&sessions->crowded));
}

static uint64_t waited_ns(const struct sessions *sessions, const struct batch *batch)
{
    return stopwatch_ns_since(&sessions->instance->process.stopwatch, batch->submitted);
}

void sessions_end_barrier(struct sessions *sessions, struct batch *batch, bool passed)
{
    histogram_add_time(&sessions->instance->activity.barrier_times, waited_ns(sessions, batch));
    if (passed) {
        struct host *host = sessions->instance->host;
        freshness_note_barrier(&sessions->freshness, batch->started_ms, host->monotonic_ms(host));
    } else if (!TAILQ_EMPTY(&batch->segments)) {
        give_up_on_waiting_input(sessions, batch);
    }
    while (!TAILQ_EMPTY(&batch->segments))
        segment_decide(TAILQ_FIRST(&batch->segments), passed ? VERDICT_RUN : VERDICT_REFUSED);
    batch_free(batch);
}

/* Decides the reads that the client sent ahead of its first open proposal. */
static void decide_earlier_reads(struct client *client, enum verdict verdict)
{
    for (struct segment *segment = TAILQ_FIRST(&client->segments); segment != NULL;
         segment = TAILQ_NEXT(segment, in_client)) {
        if (segment->verdict != VERDICT_PENDING)
            continue;
        if (segment->need == NEEDS_PROPOSAL)
            return;
        segment_decide(segment, verdict);
    }
}

void sessions_end_proposal(struct sessions *sessions, struct batch *batch, enum outcome outcome)
{
    static const enum verdict verdicts[] = {
        [OUTCOME_DONE] = VERDICT_RUN,
        [OUTCOME_REFUSED] = VERDICT_REFUSED,
        [OUTCOME_UNKNOWN] = VERDICT_UNKNOWN,
    };
    histogram_add_time(&sessions->instance->activity.commit_times, waited_ns(sessions, batch));
    sessions->proposals_ended++;
    if (outcome == OUTCOME_DONE)
        freshness_confirm(&sessions->freshness, batch->started_ms);
    else
        give_up_on_waiting_input(sessions, batch);

    /* The segments are in the order of the proposal's writes, and no client has two. */
    while (!TAILQ_EMPTY(&batch->segments)) {
        struct segment *segment = TAILQ_FIRST(&batch->segments);
        struct client *client = segment->client;
        segments_retire(client);
        decide_earlier_reads(client, verdicts[outcome]);
        segment_decide(segment, verdicts[outcome]);
        client->open_proposals--;
        if (outcome == OUTCOME_DONE)
            client->unsettled = false;
        else if (outcome == OUTCOME_UNKNOWN && segment->has_writes)
            client->unsettled = true;

        /* Reads alone may run at any later time, and do so at the end of the turn. */
        if (segment->has_writes)
            segments_answer(client, false);
    }
    segments_drain(sessions);
    batch_free(batch);
}

/* The snapshot may hold the client's open writes, which its earlier reads must not see. */
static void give_way_to_snapshot(struct client *client)
{
    decide_earlier_reads(client, VERDICT_REFUSED);
    for (struct segment *segment = TAILQ_FIRST(&client->segments); segment != NULL;
         segment = TAILQ_NEXT(segment, in_client))
        segment->overtaken = true;
}

void sessions_prepare_for_load(struct sessions *sessions)
{
    for (struct client *client = LIST_FIRST(&sessions->clients); client != NULL;
         client = LIST_NEXT(client, in_sessions)) {
        if (TAILQ_EMPTY(&client->segments))
            continue;
        if (client->open_proposals > 0)
            give_way_to_snapshot(client);
        segments_answer(client, false);
        client_wake(client);
    }
    segments_drain(sessions);
}
