#include "replication/runtime/shared_loop.h"

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "proto/base/memory.h"
#include "replication/io/alarm.h"
#include "replication/runtime/clock.h"

enum {
    /* Together far less than a heartbeat may be late. */
    WATCHDOG_CHECK_MS = 20,
    WATCHDOG_AFTER_MS = 5,
};

/* A timer that is set too early only costs a turn, which is less than setting it each time. */
static void set_timer(struct shared_loop *shared, uint64_t time_ms)
{
    if (time_ms >= shared->timer_ms)
        return;
    shared->timer_ms = time_ms;
    struct itimerspec setting = {
        .it_value = {.tv_sec = (time_t)(time_ms / 1000),
                     .tv_nsec = 1 + (long)(time_ms % 1000) * 1000000},
    };
    timerfd_settime(shared->timer, TFD_TIMER_ABSTIME, &setting, NULL);
}

static void on_timer(uv_poll_t *watch, int status, int events)
{
    (void)status, (void)events;
    struct shared_loop *shared = CONTAINER_OF(watch, struct shared_loop, timer_watch);
    uint64_t expirations;
    if (read(shared->timer, &expirations, sizeof expirations) > 0)
        shared->timer_ms = NEVER;
}

void shared_loop_enter(struct shared_loop *shared)
{
    uv_mutex_lock(&shared->lock);
}

void shared_loop_leave(struct shared_loop *shared)
{
    uint64_t next_ms = shared->turn(shared);
    /* libuv's own work, such as watching a new socket, waits until the loop is run again. */
    int libuv_ms = uv_backend_timeout(&shared->loop);
    set_timer(shared,
              libuv_ms < 0 ? next_ms : MIN(next_ms, clock_monotonic_ms() + (uint64_t)libuv_ms));

    /* Only now, so that the worker cannot take the processor before the turn's messages are out. */
    bool has_job = shared->job_is_new;
    shared->job_is_new = false;
    uv_mutex_unlock(&shared->lock);
    if (has_job)
        uv_sem_post(&shared->work);
}

static void visit(struct shared_loop *shared, struct job *ended)
{
    shared_loop_enter(shared);
    if (ended != NULL) {
        shared->job = NULL;
        job_finish(ended);
    }
    uv_run(&shared->loop, UV_RUN_NOWAIT);
    shared_loop_leave(shared);
}

static void on_ready(uv_poll_t *watch, int status, int events)
{
    (void)status, (void)events;
    visit(CONTAINER_OF(watch, struct shared_loop, home_watch), NULL);
}

void shared_loop_start_urgent_job(struct shared_loop *shared, struct job *job)
{
    assert(shared->job == NULL);
    shared->job = job;
    shared->job_is_new = true;
}

static void work(void *argument)
{
    struct shared_loop *shared = argument;
    pthread_setname_np(pthread_self(), "rankd-log");
    for (uv_sem_wait(&shared->work); !shared->stopping; uv_sem_wait(&shared->work)) {
        uint64_t started_ns = uv_hrtime();
        shared->job->run(shared->job);
        histogram_add_time(&shared->job_times, uv_hrtime() - started_ns);
        visit(shared, shared->job);
    }
}

static void count_home_pass(uv_check_t *check)
{
    atomic_fetch_add_explicit(&CONTAINER_OF(check, struct shared_loop, home_pass)->home_passes, 1,
                              memory_order_relaxed);
}

static bool has_events(struct shared_loop *shared, int wait_ms)
{
    struct pollfd events = {.fd = uv_backend_fd(&shared->loop), .events = POLLIN};
    return poll(&events, 1, wait_ms) > 0;
}

/* It only glances at the events, since to wait for them would cost a wake-up for each. */
static void watchdog(void *argument)
{
    struct shared_loop *shared = argument;
    pthread_setname_np(pthread_self(), "rankd-watchdog");
    while (!shared->stopping) {
        uint64_t passes = shared->home_passes;
        if (!has_events(shared, 0)) {
            uv_sleep(WATCHDOG_CHECK_MS);
            continue;
        }
        uv_sleep(WATCHDOG_AFTER_MS);
        while (!shared->stopping && shared->home_passes == passes) {
            if (has_events(shared, WATCHDOG_CHECK_MS))
                visit(shared, NULL);
        }
    }
}

bool shared_loop_init(struct shared_loop *shared, struct error *error)
{
    shared->timer_ms = NEVER;
    shared->timer = timerfd_create(MONOTONIC_CLOCK, TFD_NONBLOCK | TFD_CLOEXEC);
    int code = shared->timer < 0 ? errno : -uv_loop_init(&shared->loop);
    if (code != 0) {
        close(shared->timer);
        return error_set(error, code, "cannot make an event loop: %s", strerror(code));
    }
    uv_mutex_init(&shared->lock);
    uv_sem_init(&shared->work, 0);
    uv_poll_init(&shared->loop, &shared->timer_watch, shared->timer);
    return true;
}

void shared_loop_start(struct shared_loop *shared, uv_loop_t *home)
{
    uv_poll_start(&shared->timer_watch, UV_READABLE, on_timer);
    uv_poll_init(home, &shared->home_watch, uv_backend_fd(&shared->loop));
    uv_poll_start(&shared->home_watch, UV_READABLE, on_ready);
    uv_check_init(home, &shared->home_pass);
    uv_check_start(&shared->home_pass, count_home_pass);
    if (uv_thread_create(&shared->worker, work, shared) < 0 ||
        uv_thread_create(&shared->watchdog, watchdog, shared) < 0)
        abort();
    visit(shared, NULL);
}

void shared_loop_stop(struct shared_loop *shared)
{
    shared->stopping = true;
    uv_sem_post(&shared->work);
    uv_thread_join(&shared->worker);
    uv_thread_join(&shared->watchdog);
    uv_close((uv_handle_t *)&shared->home_watch, NULL);
    uv_close((uv_handle_t *)&shared->home_pass, NULL);
}

void shared_loop_release(struct shared_loop *shared)
{
    uv_close((uv_handle_t *)&shared->timer_watch, NULL);
    uv_run(&shared->loop, UV_RUN_DEFAULT);
    uv_loop_close(&shared->loop);
    close(shared->timer);
    uv_sem_destroy(&shared->work);
    uv_mutex_destroy(&shared->lock);
}
