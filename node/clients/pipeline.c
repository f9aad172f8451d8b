#include "node/clients/pipeline.h"

#include <stdlib.h>

struct burst *pipeline_open_burst(struct pipeline *pipeline)
{
    struct burst *burst = must_malloc(sizeof *burst);
    *burst = (struct burst){.pipeline = pipeline, .staleness_ms = STALENESS_ANY};
    pool_lend(&pipeline->connection->instance->pool, &burst->steps.bytes);
    TAILQ_INSERT_TAIL(&pipeline->bursts, burst, in_pipeline);
    return burst;
}

void burst_add(struct burst *burst, const struct call *call, struct buffer *writes)
{
    size_t weight = steps_weight(&burst->steps);
    steps_add(&burst->steps, call, writes);
    burst->pipeline->unanswered_commands++;
    burst->pipeline->unanswered_bytes += steps_weight(&burst->steps) - weight;
}

void burst_add_steps(struct burst *burst, const struct steps *steps)
{
    buffer_append(&burst->steps.bytes, steps->bytes.data, steps->bytes.size);
    burst->steps.count += steps->count;
    burst->steps.write_bytes += steps->write_bytes;
    burst->pipeline->unanswered_commands += steps->count;
    burst->pipeline->unanswered_bytes += steps_weight(steps);
}

void burst_decide(struct burst *burst, enum fate fate)
{
    TAILQ_REMOVE(burst->batch, burst, in_queue);
    burst->fate = fate;
    connection_wake(burst->pipeline->connection);

    /* Reads that only waited for their place were fresh enough a request timeout ago. */
    while (fate != FATE_RUN && (burst = TAILQ_NEXT(burst, in_pipeline)) != NULL &&
           burst->need == NEEDS_NOTHING)
        burst->fate = FATE_REFUSED;
}

void pipeline_decide_earlier_reads(struct pipeline *pipeline, enum fate fate)
{
    for (struct burst *burst = TAILQ_FIRST(&pipeline->bursts); burst != NULL;
         burst = TAILQ_NEXT(burst, in_pipeline)) {
        if (burst->fate != FATE_PENDING)
            continue;
        if (burst->need == NEEDS_PROPOSAL)
            return;
        burst_decide(burst, fate);
    }
}

void pipeline_give_way_to_snapshot(struct pipeline *pipeline)
{
    if (pipeline->open_proposals == 0)
        return;
    pipeline_decide_earlier_reads(pipeline, FATE_REFUSED);
    for (struct burst *burst = TAILQ_FIRST(&pipeline->bursts); burst != NULL;
         burst = TAILQ_NEXT(burst, in_pipeline))
        burst->overtaken = true;
}

bool pipeline_may_yet_write(const struct pipeline *pipeline)
{
    for (const struct burst *burst = TAILQ_FIRST(&pipeline->bursts); burst != NULL;
         burst = TAILQ_NEXT(burst, in_pipeline)) {
        if (!burst_is_answered(burst) && (burst_has_writes(burst) || burst->alone))
            return true;
    }
    return pipeline->connection->suspended;
}

static void free_bursts(struct pipeline *pipeline, bool all)
{
    for (struct burst *next, *burst = TAILQ_FIRST(&pipeline->bursts);
         burst != NULL && (all || burst_is_answered(burst)); burst = next) {
        next = TAILQ_NEXT(burst, in_pipeline);
        pipeline->unanswered_commands -= burst->steps.count;
        pipeline->unanswered_bytes -= steps_weight(&burst->steps);
        TAILQ_REMOVE(&pipeline->bursts, burst, in_pipeline);
        pool_reclaim(&pipeline->connection->instance->pool, &burst->steps.bytes);
        free(burst);
    }
}

void pipeline_retire(struct pipeline *pipeline)
{
    free_bursts(pipeline, false);
}

void pipeline_release(struct pipeline *pipeline)
{
    free_bursts(pipeline, true);
}
