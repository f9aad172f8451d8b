/* Gives a core its turns on a libuv loop, one each time before the loop waits, and carries its mail
 * to and from the pump of another loop. Waking a thread is dear, so a pump is woken only if it is
 * really waiting. */
#pragma once

#include <uv.h>

#include "replication/mail.h"

struct pump {
    /* Returns the monotonic time of the next turn. */
    uint64_t (*turn)(struct pump *pump, struct mail_queue *inbox, struct mail_queue *outbox);
    struct pump *partner;

    uv_prepare_t before_waiting;
    uv_check_t after_waiting;
    uv_idle_t no_waiting;
    uv_timer_t timer;
    uv_async_t doorbell;

    uv_mutex_t lock;
    struct mail_queue inbox;
    bool waiting;
};

/* The caller has set `turn` and `partner`. */
void pump_start(struct pump *pump, uv_loop_t *loop);

/* Closes its handles. Mail may still be sent to it. */
void pump_stop(struct pump *pump);

void pump_release(struct pump *pump);
