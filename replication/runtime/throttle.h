/* Rations the work that anyone who can connect may cause: accepts and TLS handshakes. It gets a few
 * milliseconds in each pass of a libuv loop, and the rest waits in order for later passes. So a
 * burst of connections slows the loop's other work, but never stops it. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <uv.h>

/* All zeros but for `run` is ready for use. */
struct throttled_work {
    void (*run)(struct throttled_work *work);
    bool is_waiting;
    TAILQ_ENTRY(throttled_work) in_queue;
};

struct throttle {
    uv_idle_t next_pass;
    uint64_t slice_end_ns; /* 0 until there is work in this pass */
    TAILQ_HEAD(, throttled_work) queue;
};

void throttle_init(struct throttle *throttle, uv_loop_t *loop);

/* Whether work may be done right now. Work that is refused may be deferred, and no other. */
bool throttle_admits(struct throttle *throttle);

void throttle_defer(struct throttle *throttle, struct throttled_work *work);

/* Runs the work now if that is admitted, and otherwise defers it. */
void throttle_run(struct throttle *throttle, struct throttled_work *work);

/* Does nothing unless the work is waiting. */
void throttle_cancel(struct throttle *throttle, struct throttled_work *work);

/* What is still waiting never runs. */
void throttle_close(struct throttle *throttle);
