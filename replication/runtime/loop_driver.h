/* Gives the applier its turns on a libuv loop, one each time before the loop waits, and takes its
 * mail from any thread. Waking a thread is dear, so the loop is woken only if it is really waiting.
 */
#pragma once

#include <uv.h>

#include "replication/applier/mail.h"

struct loop_driver {
    /* Returns the monotonic time of the next turn. */
    uint64_t (*turn)(struct loop_driver *driver, struct mail_queue *inbox);

    uv_thread_t thread;
    uv_prepare_t before_waiting;
    uv_check_t after_waiting;
    uv_idle_t no_waiting;
    uv_timer_t timer;
    uint64_t timer_ms; /* when that is due, if it is active */
    uv_async_t doorbell;

    uv_mutex_t lock;
    struct mail_queue inbox;
    bool waiting;
};

/* On the loop's thread. The caller has set `turn`. */
void loop_driver_start(struct loop_driver *driver, uv_loop_t *loop);

void loop_driver_deliver(struct loop_driver *driver, struct mail_queue *mail);

/* Closes its handles. No more mail may be sent to it. */
void loop_driver_stop(struct loop_driver *driver);

void loop_driver_release(struct loop_driver *driver);
