#include "replication/runtime/pump.h"

#include "proto/base/memory.h"
#include "replication/io/alarm.h"
#include "replication/runtime/loop_host.h"

void pump_deliver(struct pump *pump, struct mail_queue *mail)
{
    uv_thread_t caller = uv_thread_self();
    uv_mutex_lock(&pump->lock);
    mail_move_all(&pump->inbox, mail);
    bool must_wake = pump->waiting && !uv_thread_equal(&caller, &pump->thread);
    pump->waiting = false;
    uv_mutex_unlock(&pump->lock);
    if (must_wake)
        uv_async_send(&pump->doorbell);
}

/* Returns false if there is mail, and so no reason to wait. */
static bool set_waiting(struct pump *pump, bool waiting)
{
    uv_mutex_lock(&pump->lock);
    pump->waiting = waiting = waiting && pump->inbox.first == NULL;
    uv_mutex_unlock(&pump->lock);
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
    struct pump *pump = CONTAINER_OF(prepare, struct pump, before_waiting);
    struct mail_queue inbox = {0};
    uv_mutex_lock(&pump->lock);
    mail_move_all(&inbox, &pump->inbox);
    uv_mutex_unlock(&pump->lock);

    uint64_t next_ms = pump->turn(pump, &inbox);
    mail_free_all(&inbox);
    if (uv_is_closing((uv_handle_t *)prepare))
        return;

    uv_update_time(prepare->loop);
    uint64_t now_ms = loop_host_now_ms();
    if (next_ms <= now_ms || !set_waiting(pump, true)) {
        uv_idle_start(&pump->no_waiting, on_idle);
        return;
    }
    uv_idle_stop(&pump->no_waiting);
    if (next_ms == NEVER)
        uv_timer_stop(&pump->timer);
    else
        uv_timer_start(&pump->timer, on_timer, next_ms - now_ms, 0);
}

static void note_awake(uv_check_t *check)
{
    set_waiting(CONTAINER_OF(check, struct pump, after_waiting), false);
}

void pump_start(struct pump *pump, uv_loop_t *loop)
{
    pump->thread = uv_thread_self();
    uv_mutex_init(&pump->lock);
    uv_prepare_init(loop, &pump->before_waiting);
    uv_check_init(loop, &pump->after_waiting);
    uv_idle_init(loop, &pump->no_waiting);
    uv_timer_init(loop, &pump->timer);
    uv_async_init(loop, &pump->doorbell, NULL);
    uv_prepare_start(&pump->before_waiting, take_turn);
    uv_check_start(&pump->after_waiting, note_awake);
}

void pump_stop(struct pump *pump)
{
    uv_close((uv_handle_t *)&pump->before_waiting, NULL);
    uv_close((uv_handle_t *)&pump->after_waiting, NULL);
    uv_close((uv_handle_t *)&pump->no_waiting, NULL);
    uv_close((uv_handle_t *)&pump->timer, NULL);
    uv_close((uv_handle_t *)&pump->doorbell, NULL);
}

void pump_release(struct pump *pump)
{
    mail_free_all(&pump->inbox);
    uv_mutex_destroy(&pump->lock);
}
