#include "replication/runtime/loop_driver.h"

#include "proto/base/memory.h"
#include "replication/io/alarm.h"
#include "replication/runtime/clock.h"

void loop_driver_deliver(struct loop_driver *driver, struct mail_queue *mail)
{
    uv_thread_t caller = uv_thread_self();
    uv_mutex_lock(&driver->lock);
    mail_move_all(&driver->inbox, mail);
    bool must_wake = driver->waiting && !uv_thread_equal(&caller, &driver->thread);
    driver->waiting = false;
    uv_mutex_unlock(&driver->lock);
    if (must_wake)
        uv_async_send(&driver->doorbell);
}

/* Returns false if there is mail, and so no reason to wait. */
static bool set_waiting(struct loop_driver *driver, bool waiting)
{
    uv_mutex_lock(&driver->lock);
    driver->waiting = waiting = waiting && driver->inbox.first == NULL;
    uv_mutex_unlock(&driver->lock);
    return waiting;
}

/* These only keep the loop from waiting. */
static void on_idle(uv_idle_t *idle)
{
    (void)idle;
}

static void on_timer(uv_timer_t *timer)
{
    (void)timer;
}

static void take_turn(uv_prepare_t *prepare)
{
    struct loop_driver *driver = CONTAINER_OF(prepare, struct loop_driver, before_waiting);
    struct mail_queue inbox = {0};
    uv_mutex_lock(&driver->lock);
    mail_move_all(&inbox, &driver->inbox);
    uv_mutex_unlock(&driver->lock);

    uint64_t next_ms = driver->turn(driver, &inbox);
    mail_free_all(&inbox);
    if (uv_is_closing((uv_handle_t *)prepare))
        return;

    uv_update_time(prepare->loop);
    uint64_t now_ms = clock_monotonic_ms();
    if (next_ms <= now_ms || !set_waiting(driver, true)) {
        uv_idle_start(&driver->no_waiting, on_idle);
        return;
    }
    uv_idle_stop(&driver->no_waiting);
    if (next_ms == NEVER)
        uv_timer_stop(&driver->timer);
    else if (next_ms != driver->timer_ms || !uv_is_active((uv_handle_t *)&driver->timer))
        uv_timer_start(&driver->timer, on_timer, next_ms - now_ms, 0);
    driver->timer_ms = next_ms;
}

static void note_awake(uv_check_t *check)
{
    set_waiting(CONTAINER_OF(check, struct loop_driver, after_waiting), false);
}

void loop_driver_start(struct loop_driver *driver, uv_loop_t *loop)
{
    driver->thread = uv_thread_self();
    uv_mutex_init(&driver->lock);
    uv_prepare_init(loop, &driver->before_waiting);
    uv_check_init(loop, &driver->after_waiting);
    uv_idle_init(loop, &driver->no_waiting);
    uv_timer_init(loop, &driver->timer);
    uv_async_init(loop, &driver->doorbell, NULL);
    uv_prepare_start(&driver->before_waiting, take_turn);
    uv_check_start(&driver->after_waiting, note_awake);
}

void loop_driver_stop(struct loop_driver *driver)
{
    uv_close((uv_handle_t *)&driver->before_waiting, NULL);
    uv_close((uv_handle_t *)&driver->after_waiting, NULL);
    uv_close((uv_handle_t *)&driver->no_waiting, NULL);
    uv_close((uv_handle_t *)&driver->timer, NULL);
    uv_close((uv_handle_t *)&driver->doorbell, NULL);
}

void loop_driver_release(struct loop_driver *driver)
{
    mail_free_all(&driver->inbox);
    uv_mutex_destroy(&driver->lock);
}
