#include "replication/runtime/loop_host.h"

#include <stdlib.h>

#include "proto/base/entropy.h"
#include "proto/base/memory.h"
#include "replication/runtime/clock.h"

static uv_loop_t *loop_of(struct host *host)
{
    return CONTAINER_OF(host, struct loop_host, host)->loop;
}

static uint64_t monotonic_ms(struct host *host)
{
    (void)host;
    return clock_monotonic_ms();
}

static int64_t wall_us(struct host *host)
{
    (void)host;
    return clock_read_us(CLOCK_REALTIME);
}

static uint64_t random_bits(struct host *host)
{
    (void)host;
    return entropy_draw();
}

static void log_line(struct host *host, enum log_level level, const char *line)
{
    CONTAINER_OF(host, struct loop_host, host)->log(level, line);
}

static void run_work(uv_work_t *work)
{
    struct job *job = work->data;
    job->run(job);
}

static void finish_work(uv_work_t *work, int status)
{
    (void)status;
    struct job *job = work->data;
    free(work);
    job_finish(job);
}

static void start_job(struct host *host, struct job *job)
{
    if (job->urgent) {
        shared_loop_start_urgent_job(CONTAINER_OF(host, struct loop_host, host)->shared, job);
        return;
    }
    uv_work_t *work = must_malloc(sizeof *work);
    work->data = job;
    uv_queue_work(loop_of(host), work, run_work, finish_work);
}

void loop_host_init(struct loop_host *host, uv_loop_t *loop,
                    void (*log)(enum log_level level, const char *line))
{
    *host = (struct loop_host){
        .host = {monotonic_ms, wall_us, random_bits, start_job, log_line},
        .loop = loop,
        .log = log,
    };
}
