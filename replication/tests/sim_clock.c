/* A binary heap, in which each timer knows its place. */
#include "replication/tests/sim_clock.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/memory.h"

struct sim_event {
    uint64_t time_us;
    uint64_t serial;
    struct sim_timer *timer;
};

static bool is_before(const struct sim_event *a, const struct sim_event *b)
{
    return a->time_us != b->time_us ? a->time_us < b->time_us : a->serial < b->serial;
}

static void put(struct sim_clock *clock, size_t place, struct sim_event event)
{
    clock->heap[place] = event;
    event.timer->place = place;
}

/* Moves the hole at `place` to where the event belongs, and fills it. */
static void settle(struct sim_clock *clock, size_t place, struct sim_event event)
{
    const struct sim_event *heap = clock->heap;
    for (; place > 1 && is_before(&event, &heap[place / 2]); place /= 2)
        put(clock, place, heap[place / 2]);
    for (size_t child; (child = 2 * place) <= clock->count; place = child) {
        child += child < clock->count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &event))
            break;
        put(clock, place, heap[child]);
    }
    put(clock, place, event);
}

static void cancel(struct sim_clock *clock, struct sim_timer *timer)
{
    size_t place = timer->place;
    if (place == 0)
        return;
    timer->place = 0;
    struct sim_event last = clock->heap[clock->count--];
    if (last.timer != timer)
        settle(clock, place, last);
}

static size_t add_place(struct sim_clock *clock)
{
    if (++clock->count >= clock->capacity) {
        clock->capacity = 4 * clock->count;
        clock->heap = must_realloc(clock->heap, clock->capacity * sizeof *clock->heap);
    }
    return clock->count;
}

void sim_clock_set(struct sim_clock *clock, struct sim_timer *timer, uint64_t time_us)
{
    if (time_us == NEVER)
        cancel(clock, timer);
    else
        settle(clock, timer->place != 0 ? timer->place : add_place(clock),
               (struct sim_event){MAX(time_us, clock->now_us), clock->next_serial++, timer});
}

void sim_clock_hasten(struct sim_clock *clock, struct sim_timer *timer, uint64_t time_us)
{
    if (timer->place == 0 || time_us < clock->heap[timer->place].time_us)
        sim_clock_set(clock, timer, time_us);
}

bool sim_clock_step(struct sim_clock *clock, uint64_t limit_us)
{
    while (clock->count > 0 && clock->heap[1].time_us <= limit_us) {
        struct sim_timer *timer = clock->heap[1].timer;
        clock->now_us = clock->heap[1].time_us;
        if (timer->paused_until_us != NULL && *timer->paused_until_us > clock->now_us) {
            /* A process that wakes meets what has piled up in no particular order. */
            sim_clock_set(clock, timer,
                          *timer->paused_until_us + random_below(&clock->random, US_PER_MS));
            continue;
        }
        cancel(clock, timer);
        timer->fire(timer);
        return true;
    }
    clock->now_us = MAX(clock->now_us, limit_us);
    return false;
}

void sim_clock_release(struct sim_clock *clock)
{
    free(clock->heap);
}
