/* What the applier or the Raft node needs of the machine it runs on, apart from disk and network:
 * clocks, randomness, a place for slow work, and a log. A host belongs to one loop and is called
 * only from it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/base/error.h"

enum log_level {
    LOG_INFO,
    LOG_WARNING,
};

/* Work that may block. `run` is called off the loop, and `done`, if any, later on the loop. */
struct job {
    void (*run)(struct job *job);
    void (*done)(struct job *job);
    bool urgent;     /* commits wait for it; only the Raft node has such jobs, and one at a time */
    bool is_running; /* from host_start_job() until just before `done` */
};

struct host {
    uint64_t (*monotonic_ms)(struct host *host);
    int64_t (*wall_us)(struct host *host); /* Unix time, which may be wrong and may jump */
    uint64_t (*random)(struct host *host);
    void (*start_job)(struct host *host, struct job *job);
    void (*log)(struct host *host, enum log_level level, const char *line);
};

static inline void host_start_job(struct host *host, struct job *job)
{
    job->is_running = true;
    host->start_job(host, job);
}

/* For a host, on its loop, once the job has run. */
static inline void job_finish(struct job *job)
{
    job->is_running = false;
    if (job->done != NULL)
        job->done(job);
}

static inline int64_t host_wall_ms(struct host *host)
{
    return host->wall_us(host) / 1000;
}

void host_log(struct host *host, enum log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
