#include "replication/runtime/throttle.h"

#include "proto/base/memory.h"

enum {
    SLICE_NS = 4 * 1000 * 1000
};

static void on_next_pass(uv_idle_t *idle)
{
    struct throttle *throttle = CONTAINER_OF(idle, struct throttle, next_pass);
    if (TAILQ_EMPTY(&throttle->queue)) {
        throttle->slice_end_ns = 0;
        uv_idle_stop(idle);
        return;
    }
    throttle->slice_end_ns = uv_hrtime() + SLICE_NS;
    do {
        struct throttled_work *work = TAILQ_FIRST(&throttle->queue);
        throttle_cancel(throttle, work);
        work->run(work);
    } while (!TAILQ_EMPTY(&throttle->queue) && uv_hrtime() < throttle->slice_end_ns);
}

void throttle_init(struct throttle *throttle, uv_loop_t *loop)
{
    throttle->slice_end_ns = 0;
    TAILQ_INIT(&throttle->queue);
    uv_idle_init(loop, &throttle->next_pass);
}

bool throttle_admits(struct throttle *throttle)
{
    if (throttle->slice_end_ns == 0) {
        throttle->slice_end_ns = uv_hrtime() + SLICE_NS;
        uv_idle_start(&throttle->next_pass, on_next_pass);
        return true;
    }
    return TAILQ_EMPTY(&throttle->queue) && uv_hrtime() < throttle->slice_end_ns;
}

void throttle_defer(struct throttle *throttle, struct throttled_work *work)
{
    if (work->is_waiting)
        return;
    work->is_waiting = true;
    TAILQ_INSERT_TAIL(&throttle->queue, work, in_queue);
}

void throttle_run(struct throttle *throttle, struct throttled_work *work)
{
    if (throttle_admits(throttle))
        work->run(work);
    else
        throttle_defer(throttle, work);
}

void throttle_cancel(struct throttle *throttle, struct throttled_work *work)
{
    if (!work->is_waiting)
        return;
    work->is_waiting = false;
    TAILQ_REMOVE(&throttle->queue, work, in_queue);
}

void throttle_close(struct throttle *throttle)
{
    uv_close((uv_handle_t *)&throttle->next_pass, NULL);
}
