/* A libuv loop that has no thread of its own. Whichever thread has news for it runs it, under a
 * lock, since waking another thread costs more than most of what the loop does.
 *
 * - Its sockets and its timer are watched by a home loop, whose thread runs it when they are ready.
 * - The thread that ends an urgent job runs it.
 * - If its events are left waiting, a watchdog thread polls and runs it until the home loop has
 * come round again. The watchdog goes by that alone, so it covers whatever the home thread does. */
#pragma once

#include <stdatomic.h>
#include <uv.h>

#include "proto/base/histogram.h"
#include "replication/io/host.h"

struct shared_loop {
    /* Called after each event. Returns the monotonic time of the next turn. */
    uint64_t (*turn)(struct shared_loop *shared);
    uv_loop_t loop;
    uv_mutex_t lock;

    uv_poll_t home_watch;
    uv_check_t home_pass;
    int timer;
    uv_poll_t timer_watch;
    uint64_t timer_ms; /* NEVER unless it is set */

    uv_thread_t worker;
    uv_sem_t work;
    struct job *job;
    bool job_is_new;
    struct histogram job_times;

    uv_thread_t watchdog;
    atomic_uint_fast64_t home_passes;
    atomic_bool stopping;
};

/* Until it is started and after it is stopped, the loop is the caller's to use. */
bool shared_loop_init(struct shared_loop *shared, struct error *error);

/* The caller has set `turn`. The first turn follows at once. */
void shared_loop_start(struct shared_loop *shared, uv_loop_t *home);

/* Between these two, the caller may touch what the loop owns. Leaving gives it a turn. */
void shared_loop_enter(struct shared_loop *shared);
void shared_loop_leave(struct shared_loop *shared);

/* From within the loop. There is one urgent job at a time. */
void shared_loop_start_urgent_job(struct shared_loop *shared, struct job *job);

/* On the home thread, with no urgent job under way. */
void shared_loop_stop(struct shared_loop *shared);

/* Lets the closing handles close, and frees it. */
void shared_loop_release(struct shared_loop *shared);
