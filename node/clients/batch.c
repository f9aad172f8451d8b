#include "node/clients/batch.h"

#include <stdlib.h>
#include <sys/param.h>

#include "node/clients/backlogs.h"
#include "node/clients/resends.h"

enum {
    /* A proposal is closed at this size. Its replies then leave while the next is applied. */
    PROPOSAL_BYTES = 8 << 10,
    KEPT_PROPOSAL_BYTES = 1 << 20,

    /* A smaller one would only wait at the leader for the one before it, and costs nearly as much.
     * So it goes on gathering until that one has ended, or has had this long. */
    GATHER_MS = 2,
};

struct batch {
    union {
        struct write_request write;
        struct read_index_request read_index;
    };
    struct batches *batches;
    LIST_ENTRY(batch) siblings;
    struct burst_queue bursts;
    uint64_t started_ms;
    uint64_t submitted; /* by the stopwatch */
    size_t step_count;
    bool catches_up;
};

struct batches {
    struct instance *instance;
    struct answers *answers;
    LIST_HEAD(, batch) all;

    /* What has been gathered. A batch is NULL until it has a burst. */
    struct batch *reads;
    struct batch *writes;
    struct buffer proposal;
    struct buffer catch_ups;
    uint64_t waited_ms; /* for room */

    uint64_t proposals_submitted;
    uint64_t proposals_ended;
    uint64_t gather_until_ms; /* after that, `writes` waits for no earlier proposal */
    bool has_failure;
    bool has_ready_reads;
};

struct batches *batches_create(struct instance *instance, struct answers *answers)
{
    struct batches *batches = must_malloc(sizeof *batches);
    *batches = (struct batches){.instance = instance, .answers = answers};
    return batches;
}

static void batch_free(struct batch *batch)
{
    LIST_REMOVE(batch, siblings);
    free(batch);
}

void batches_destroy(struct batches *batches)
{
    for (struct batch *next, *batch = LIST_FIRST(&batches->all); batch != NULL; batch = next) {
        next = LIST_NEXT(batch, siblings);
        free(batch);
    }
    buffer_release(&batches->proposal);
    buffer_release(&batches->catch_ups);
    free(batches);
}

/* ---- Replication's answers ---- */

static void note_wait(const struct batch *batch, struct histogram *times)
{
    const struct stopwatch *stopwatch = &batch->batches->instance->process.stopwatch;
    histogram_add_time(times, stopwatch_ns_since(stopwatch, batch->submitted));
}

/* What was held back behind a failed batch has waited as long as the batch did. */
static void decide(struct batches *batches, struct burst *burst, enum fate fate)
{
    burst->pipeline->has_failed |= fate != FATE_RUN;
    batches->has_failure |= fate != FATE_RUN;
    burst_decide(burst, fate);
}

static void end_read_index(struct read_index_request *request, bool passed)
{
    struct batch *batch = CONTAINER_OF(request, struct batch, read_index);
    struct instance *instance = batch->batches->instance;
    note_wait(batch, &instance->activity.read_index_times);
    passed &= !instance->broken;
    if (passed)
        freshness_note_read_index(&instance->freshness, batch->started_ms,
                                  instance->host->monotonic_ms(instance->host));
    while (!TAILQ_EMPTY(&batch->bursts))
        decide(batch->batches, TAILQ_FIRST(&batch->bursts), passed ? FATE_RUN : FATE_REFUSED);
    batch_free(batch);
}

/* The bursts are in the order of the proposal's writes, and no client has two. */
static void decide_proposal(struct batch *batch, enum fate fate)
{
    note_wait(batch, &batch->batches->instance->activity.commit_times);
    while (!TAILQ_EMPTY(&batch->bursts)) {
        struct burst *burst = TAILQ_FIRST(&batch->bursts);
        struct pipeline *pipeline = burst->pipeline;
        pipeline_retire(pipeline);
        pipeline_decide_earlier_reads(pipeline, fate);
        decide(batch->batches, burst, fate);
        pipeline->open_proposals--;
        if (fate == FATE_RUN)
            pipeline->unsettled = false;
        else if (fate == FATE_UNKNOWN && burst_has_writes(burst))
            pipeline->unsettled = true;

        /* Reads alone may run at any later time, and do so at the end of the turn, unless their
         * keys could be overdue again by then. */
        if (!burst_has_writes(burst) && !(batch->catches_up && fate == FATE_RUN))
            continue;
        if (burst_has_writes(burst) && fate != FATE_REFUSED) {
            resends_forbid(pipeline->connection);
            pipeline->writing = burst;
        }
        answers_add(batch->batches->answers, pipeline);
    }
}

static struct sink *open_sink(struct write_request *request)
{
    struct batch *batch = CONTAINER_OF(request, struct batch, write);
    freshness_confirm(&batch->batches->instance->freshness, batch->started_ms);
    decide_proposal(batch, FATE_RUN);
    return answers_sink(batch->batches->answers);
}

static void end_proposal(struct proposal_request *request, enum outcome outcome)
{
    struct batch *batch = CONTAINER_OF(request, struct batch, write.request);
    if (outcome != OUTCOME_DONE) {
        decide_proposal(batch, outcome == OUTCOME_REFUSED ? FATE_REFUSED : FATE_UNKNOWN);
        answers_run(batch->batches->answers, false);
    }
    batch->batches->proposals_ended++;
    batch_free(batch);
}

static bool take(bool *flag)
{
    bool was_set = *flag;
    *flag = false;
    return was_set;
}

bool batches_take_failure(struct batches *batches)
{
    return take(&batches->has_failure);
}

bool batches_take_ready_reads(struct batches *batches)
{
    return take(&batches->has_ready_reads);
}

/* ---- Gathering ---- */

static struct batch *batch_open(struct batches *batches)
{
    struct batch *batch = must_malloc(sizeof *batch);
    *batch = (struct batch){.batches = batches, .started_ms = batches->instance->now_ms};
    TAILQ_INIT(&batch->bursts);
    LIST_INSERT_HEAD(&batches->all, batch, siblings);
    return batch;
}

static void join(struct batches *batches, struct batch **batch, struct burst *burst)
{
    if (*batch == NULL)
        *batch = batch_open(batches);
    burst->batch = &(*batch)->bursts;
    (*batch)->step_count += burst->steps.count;
    TAILQ_INSERT_TAIL(burst->batch, burst, in_queue);
}

static void submit_proposal(struct batches *batches)
{
    struct instance *instance = batches->instance;
    struct batch *batch = batches->writes;
    batch->catches_up = batches->catch_ups.size > 0;
    if (batch->catches_up)
        proposal_add_catch_ups(&batches->proposal, &batches->catch_ups);
    batch->write = (struct write_request){{end_proposal}, open_sink};
    batch->submitted = stopwatch_start(&instance->process.stopwatch);
    histogram_add(&instance->activity.batch_commands, batch->step_count, 1);
    histogram_add(&instance->activity.batch_bytes, batches->proposal.size, 1);
    applier_propose_late(instance->applier, buffer_slice(&batches->proposal), &batch->write.request,
                         batches->waited_ms);
    instance->statistics.proposals++;
    batches->proposals_submitted++;
    batches->gather_until_ms = instance->now_ms + GATHER_MS;
    batches->writes = NULL;
    batches->proposal.size = 0;
    if (batches->proposal.capacity > KEPT_PROPOSAL_BYTES)
        buffer_release(&batches->proposal);
}

static void submit_read_index(struct batches *batches)
{
    struct instance *instance = batches->instance;
    struct batch *batch = batches->reads;
    batch->read_index = (struct read_index_request){.ended = end_read_index};
    batch->submitted = stopwatch_start(&instance->process.stopwatch);
    applier_request_read_index(instance->applier, &batch->read_index);
    instance->freshness.asked_ms = instance->now_ms;
    instance->statistics.read_indexes++;
    batches->reads = NULL;
}

/* A proposal has one deadline, so those that have waited longer do not share it with the others. */
void batches_set_waited(struct batches *batches, uint64_t waited_ms)
{
    if (waited_ms != batches->waited_ms && batches->writes != NULL)
        submit_proposal(batches);
    batches->waited_ms = waited_ms;
}

void batches_make_way(struct batches *batches, const struct pipeline *pipeline)
{
    if (pipeline->last_proposal > batches->proposals_submitted)
        submit_proposal(batches);
}

struct buffer *batches_writes(struct batches *batches)
{
    return proposal_open(&batches->proposal);
}

void batches_add(struct batches *batches, struct burst *burst)
{
    /* A read that was held for a proposal may no longer need one, but a read index starts afresh.
     */
    if (burst->need == NEEDS_READ_INDEX && batches->waited_ms > 0)
        burst->need = NEEDS_PROPOSAL;
    switch (burst->need) {
    case NEEDS_NOTHING:
        burst->fate = FATE_RUN;
        batches->has_ready_reads = true;
        break;
    case NEEDS_READ_INDEX:
        join(batches, &batches->reads, burst);
        break;
    case NEEDS_PROPOSAL:
        join(batches, &batches->writes, burst);
        if (batches->instance->backlogs.has_work_ahead)
            backlog_name_keys(burst, &batches->catch_ups);
        burst->pipeline->open_proposals++;
        burst->pipeline->last_proposal = batches->proposals_submitted + 1;
        if (batches->proposal.size + batches->catch_ups.size >= PROPOSAL_BYTES)
            submit_proposal(batches);
        break;
    }
}

/* When BOUNDED connections next need a read index, or NEVER. */
static uint64_t next_refresh_ms(struct instance *instance)
{
    if (freshness_review(&instance->freshness, instance->now_ms)) {
        for (const struct connection *each = TAILQ_FIRST(&instance->connections); each != NULL;
             each = TAILQ_NEXT(each, in_instance))
            freshness_demand(&instance->freshness, each->staleness_ms);
    }
    freshness_demand(&instance->freshness, instance->default_staleness_ms);
    return instance->refusing ? NEVER : freshness_next_read_index_ms(&instance->freshness);
}

uint64_t batches_submit(struct batches *batches)
{
    struct instance *instance = batches->instance;
    bool may_gather_more = batches->proposals_ended < batches->proposals_submitted &&
                           instance->now_ms < batches->gather_until_ms && !instance->refusing;
    if (batches->writes != NULL && !may_gather_more)
        submit_proposal(batches);
    if (batches->reads == NULL && next_refresh_ms(instance) <= instance->now_ms)
        batches->reads = batch_open(batches);
    if (batches->reads != NULL)
        submit_read_index(batches);
    uint64_t refresh_ms = next_refresh_ms(instance);
    return batches->writes != NULL ? MIN(batches->gather_until_ms, refresh_ms) : refresh_ms;
}
