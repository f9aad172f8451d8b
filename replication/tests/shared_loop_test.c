/* The watchdog and the throttle, which keep a loop's turns coming whatever else there is to do. */
#include "replication/runtime/shared_loop.h"

#include "proto/base/memory.h"
#include "proto/tests/checks.h"
#include "replication/runtime/clock.h"
#include "replication/runtime/throttle.h"

enum {
    TURN_INTERVAL_MS = 10,
    PATIENCE_MS = 10000,
};

struct counted_loop {
    struct shared_loop shared;
    atomic_int turns;
};

static uint64_t count_turn(struct shared_loop *shared)
{
    CONTAINER_OF(shared, struct counted_loop, shared)->turns++;
    return clock_monotonic_ms() + TURN_INTERVAL_MS;
}

/* The home thread gives no notice, as it would not from a callback. */
static void turns_go_on_while_the_home_thread_is_anywhere_else(void **state)
{
    (void)state;
    uv_loop_t home;
    struct error error;
    struct counted_loop loop = {.shared.turn = count_turn};
    uv_loop_init(&home);
    assert_true(shared_loop_init(&loop.shared, &error));
    shared_loop_start(&loop.shared, &home);
    for (int round = 0; round < 3; round++) {
        uv_run(&home, UV_RUN_NOWAIT);
        int wanted = loop.turns + 5;
        for (int waited_ms = 0; loop.turns < wanted; waited_ms++) {
            assert_true(waited_ms < PATIENCE_MS);
            uv_sleep(1);
        }
    }
    shared_loop_stop(&loop.shared);
    shared_loop_release(&loop.shared);
    uv_run(&home, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&home), 0);
}

struct slow_work {
    struct throttled_work work;
    int *run_count;
    int place; /* among those that have run, from 1 */
};

static void run_slowly(struct throttled_work *work)
{
    struct slow_work *slow = CONTAINER_OF(work, struct slow_work, work);
    slow->place = ++*slow->run_count;
    uv_sleep(5);
}

static void throttled_work_is_spread_over_passes_in_order(void **state)
{
    (void)state;
    uv_loop_t loop;
    struct throttle throttle;
    struct slow_work works[5];
    int run_count = 0;
    uv_loop_init(&loop);
    throttle_init(&throttle, &loop);
    for (size_t i = 0; i < COUNT_OF(works); i++) {
        works[i] = (struct slow_work){{.run = run_slowly}, &run_count, 0};
        throttle_run(&throttle, &works[i].work);
    }
    throttle_cancel(&throttle, &works[4].work);
    for (int pass = 0; pass < 4; pass++) {
        assert_int_equal(run_count, pass + 1);
        assert_int_equal(works[pass].place, pass + 1);
        uv_run(&loop, UV_RUN_NOWAIT);
    }
    assert_int_equal(works[4].place, 0);
    assert_false(uv_loop_alive(&loop));
    assert_true(throttle_admits(&throttle));
    throttle_close(&throttle);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&loop), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(turns_go_on_while_the_home_thread_is_anywhere_else),
        cmocka_unit_test(throttled_work_is_spread_over_passes_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
