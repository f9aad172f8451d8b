#include "replication/runtime/roaming_loop.h"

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
#include "replication/runtime/loop_host.h"

enum {
    /* Together far less than a heartbeat may be late. */
    STAND_IN_CHECK_MS = 20,
    STAND_IN_AFTER_MS = 5,
};

/* A timer that is set too early only costs a turn, which is less than setting it each time. */
static void set_timer(struct roaming_loop *roaming, uint64_t time_ms)
{
    if (time_ms >= roaming->timer_ms)
        return;
    roaming->timer_ms = time_ms;
    struct itimerspec setting = {
        .it_value = {.tv_sec = (time_t)(time_ms / 1000),
                     .tv_nsec = 1 + (long)(time_ms % 1000) * 1000000},
    };
    timerfd_settime(roaming->timer, TFD_TIMER_ABSTIME, &setting, NULL);
}

static void on_timer(uv_poll_t *watch, int status, int events)
{
    (void)status, (void)events;
    struct roaming_loop *roaming = CONTAINER_OF(watch, struct roaming_loop, timer_watch);
    uint64_t expirations;
    if (read(roaming->timer, &expirations, sizeof expirations) > 0)
        roaming->timer_ms = NEVER;
}

void roaming_loop_enter(struct roaming_loop *roaming)
{
    uv_mutex_lock(&roaming->lock);
}

void roaming_loop_leave(struct roaming_loop *roaming)
{
    uint64_t next_ms = roaming->turn(roaming);
    /* libuv's own work, such as watching a new socket, waits until the loop is run again. */
    int libuv_ms = uv_backend_timeout(&roaming->loop);
    set_timer(roaming,
              libuv_ms < 0 ? next_ms : MIN(next_ms, loop_host_now_ms() + (uint64_t)libuv_ms));

    /* Only now, so that the worker cannot take the processor before the turn's messages are out. */
    bool has_job = roaming->job_is_new;
    roaming->job_is_new = false;
    uv_mutex_unlock(&roaming->lock);
    if (has_job)
        uv_sem_post(&roaming->work);
}

static void visit(struct roaming_loop *roaming, struct job *ended)
{
    roaming_loop_enter(roaming);
    if (ended != NULL) {
        roaming->job = NULL;
        ended->done(ended);
    }
    uv_run(&roaming->loop, UV_RUN_NOWAIT);
    roaming_loop_leave(roaming);
}

static void on_ready(uv_poll_t *watch, int status, int events)
{
    (void)status, (void)events;
    visit(CONTAINER_OF(watch, struct roaming_loop, home_watch), NULL);
}

void roaming_loop_start_urgent_job(struct roaming_loop *roaming, struct job *job)
{
    assert(roaming->job == NULL);
    roaming->job = job;
    roaming->job_is_new = true;
}

static void work(void *argument)
{
    struct roaming_loop *roaming = argument;
    pthread_setname_np(pthread_self(), "rankd-log");
    for (uv_sem_wait(&roaming->work); !roaming->stopping; uv_sem_wait(&roaming->work)) {
        uint64_t started_ns = uv_hrtime();
        roaming->job->run(roaming->job);
        histogram_add_time(&roaming->job_times, uv_hrtime() - started_ns);
        visit(roaming, roaming->job);
    }
}

void roaming_loop_set_home_busy(struct roaming_loop *roaming, bool busy)
{
    atomic_store_explicit(&roaming->home_busy_since_ms, busy ? loop_host_now_ms() : 0,
                          memory_order_relaxed);
}

static void stand_in(void *argument)
{
    struct roaming_loop *roaming = argument;
    pthread_setname_np(pthread_self(), "rankd-stand-in");
    struct pollfd events = {.fd = uv_backend_fd(&roaming->loop), .events = POLLIN};
    while (!roaming->stopping) {
        uint64_t since_ms = roaming->home_busy_since_ms;
        if (since_ms == 0 || loop_host_now_ms() < since_ms + STAND_IN_AFTER_MS)
            uv_sleep(STAND_IN_CHECK_MS);
        else if (poll(&events, 1, STAND_IN_CHECK_MS) > 0)
            visit(roaming, NULL);
    }
}

bool roaming_loop_init(struct roaming_loop *roaming, struct error *error)
{
    roaming->timer_ms = NEVER;
    roaming->timer = timerfd_create(LOOP_HOST_CLOCK, TFD_NONBLOCK | TFD_CLOEXEC);
    int code = roaming->timer < 0 ? errno : -uv_loop_init(&roaming->loop);
    if (code != 0) {
        close(roaming->timer);
        return error_set(error, code, "cannot make an event loop: %s", strerror(code));
    }
    uv_mutex_init(&roaming->lock);
    uv_sem_init(&roaming->work, 0);
    uv_poll_init(&roaming->loop, &roaming->timer_watch, roaming->timer);
    return true;
}

void roaming_loop_start(struct roaming_loop *roaming, uv_loop_t *home)
{
    uv_poll_start(&roaming->timer_watch, UV_READABLE, on_timer);
    uv_poll_init(home, &roaming->home_watch, uv_backend_fd(&roaming->loop));
    uv_poll_start(&roaming->home_watch, UV_READABLE, on_ready);
    if (uv_thread_create(&roaming->worker, work, roaming) < 0 ||
        uv_thread_create(&roaming->stand_in, stand_in, roaming) < 0)
        abort();
    visit(roaming, NULL);
}

void roaming_loop_stop(struct roaming_loop *roaming)
{
    roaming->stopping = true;
    uv_sem_post(&roaming->work);
    uv_thread_join(&roaming->worker);
    uv_thread_join(&roaming->stand_in);
    uv_close((uv_handle_t *)&roaming->home_watch, NULL);
}

void roaming_loop_release(struct roaming_loop *roaming)
{
    uv_close((uv_handle_t *)&roaming->timer_watch, NULL);
    uv_run(&roaming->loop, UV_RUN_DEFAULT);
    uv_loop_close(&roaming->loop);
    close(roaming->timer);
    uv_sem_destroy(&roaming->work);
    uv_mutex_destroy(&roaming->lock);
}
