#include "replication/tests/sim_host.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/memory.h"

enum {
    MILLION = 1000000,
    BOOT_MS = 100000, /* where monotonic clocks start */
    TURN_US = 20,     /* a loop gathers events for up to this long */
    SLICE_US = 5000,
    HANG_POLL_US = 10000,
};

#define EPOCH_MS INT64_C(1700000000000)

struct sim_job {
    struct sim_timer timer;
    LIST_ENTRY(sim_job) siblings;
    struct sim_loop *loop;
    struct job *job;
    bool has_run;
    uint64_t ran_us;
    uint64_t sync_count;
};

static struct sim_loop *loop_of(struct host *host)
{
    return CONTAINER_OF(host, struct sim_loop, host);
}

static uint64_t rate_ppm(const struct sim_machine *machine)
{
    return (uint64_t)(MILLION + machine->drift_ppm);
}

static uint64_t monotonic_ms(struct host *host)
{
    const struct sim_machine *machine = loop_of(host)->machine;
    return BOOT_MS + machine->worked_ms +
           machine->clock->now_us * rate_ppm(machine) / MILLION / US_PER_MS;
}

/* When the monotonic clock first shows that time. */
static uint64_t true_time_us(const struct sim_machine *machine, uint64_t time_ms)
{
    if (time_ms == NEVER)
        return NEVER;
    time_ms = time_ms > BOOT_MS + machine->worked_ms ? time_ms - machine->worked_ms : BOOT_MS;
    return howmany((MAX(time_ms, BOOT_MS) - BOOT_MS) * US_PER_MS * MILLION, rate_ppm(machine));
}

int64_t sim_true_wall_ms(const struct sim_clock *clock)
{
    return EPOCH_MS + (int64_t)(clock->now_us / US_PER_MS);
}

static int64_t wall_us(struct host *host)
{
    const struct sim_machine *machine = loop_of(host)->machine;
    return (sim_true_wall_ms(machine->clock) + machine->wall_error_ms) * US_PER_MS +
           (int64_t)(machine->clock->now_us % US_PER_MS);
}

static uint64_t random_bits(struct host *host)
{
    return random_next(&loop_of(host)->machine->clock->random);
}

static void log_line(struct host *host, enum log_level level, const char *line)
{
    struct sim_machine *machine = loop_of(host)->machine;
    machine->warning_count += level == LOG_WARNING;
    if (machine->see_log != NULL)
        machine->see_log(machine, line);
    if (machine->trace != NULL)
        (void)fprintf(machine->trace, "%10.3f ms  %s: %s\n",
                      (double)machine->clock->now_us / US_PER_MS, machine->name, line);
}

static void finish_job(struct sim_job *job)
{
    sim_clock_set(job->loop->machine->clock, &job->timer, NEVER);
    LIST_REMOVE(job, siblings);
    if (!job->has_run)
        job->job->run(job->job);
    job_finish(job->job);
    sim_loop_wake(job->loop);
    free(job);
}

static void delay_job(struct sim_job *job)
{
    struct sim_machine *machine = job->loop->machine;
    sim_clock_set(machine->clock, &job->timer, sim_clock_after(machine->clock, machine->job_delay));
}

/* A hang can be lifted at any time, so whatever it holds up looks again and again. */
static bool is_held_up(struct sim_clock *clock, struct sim_timer *timer, uint64_t until_us)
{
    if (clock->now_us >= until_us)
        return false;
    sim_clock_set(clock, timer, MIN(until_us, clock->now_us + HANG_POLL_US));
    return true;
}

static uint64_t syncs_so_far(struct sim_machine *machine)
{
    return machine->count_syncs != NULL ? machine->count_syncs(machine) : 0;
}

static void advance_job(struct sim_timer *timer)
{
    struct sim_job *job = CONTAINER_OF(timer, struct sim_job, timer);
    struct sim_machine *machine = job->loop->machine;
    uint64_t synced_us = job->ran_us + job->sync_count * machine->sync_delay_ms * US_PER_MS;
    if (is_held_up(machine->clock, timer, MAX(synced_us, machine->disk_hung_until_us)))
        return;
    if (job->has_run) {
        finish_job(job);
        return;
    }
    uint64_t syncs_before = syncs_so_far(machine);
    job->job->run(job->job);
    job->has_run = true;
    job->sync_count = syncs_so_far(machine) - syncs_before;
    job->ran_us = machine->clock->now_us;
    delay_job(job);
}

static void start_job(struct host *host, struct job *work)
{
    struct sim_loop *loop = loop_of(host);
    struct sim_job *job = must_calloc(1, sizeof *job);
    job->timer = (struct sim_timer){advance_job, &loop->machine->paused_until_us, 0};
    job->loop = loop;
    job->job = work;
    LIST_INSERT_HEAD(&loop->jobs, job, siblings);
    delay_job(job);
}

static uint64_t next_turn_us(const struct sim_loop *loop)
{
    return sim_clock_after(loop->machine->clock, (struct sim_delay){1, TURN_US});
}

void sim_loop_wake(struct sim_loop *loop)
{
    sim_clock_hasten(loop->machine->clock, &loop->turn_timer, next_turn_us(loop));
}

static void deliver_mail(struct sim_timer *timer)
{
    struct sim_loop *loop = CONTAINER_OF(timer, struct sim_loop, mail_timer);
    mail_move_all(&loop->inbox, &loop->in_transit);
    sim_loop_wake(loop);
}

static void starve(struct sim_machine *machine)
{
    uint64_t pause_us = machine->starved_ms * US_PER_MS;
    if (pause_us != 0 && machine->clock->now_us > machine->paused_until_us + SLICE_US)
        machine->paused_until_us =
            sim_clock_after(machine->clock, (struct sim_delay){pause_us / 2, pause_us});
}

static void take_turn(struct sim_timer *timer)
{
    struct sim_loop *loop = CONTAINER_OF(timer, struct sim_loop, turn_timer);
    struct sim_machine *machine = loop->machine;
    if (is_held_up(machine->clock, timer, loop->stuck_until_us))
        return;
    struct mail_queue outbox = {0};
    uint64_t wanted_us = true_time_us(machine, loop->turn(loop, &loop->inbox, &outbox));
    starve(machine);
    uint64_t soonest_us = next_turn_us(loop);
    sim_clock_hasten(machine->clock, timer, MAX(wanted_us, soonest_us));
    if (outbox.first != NULL) {
        mail_move_all(&loop->partner->in_transit, &outbox);
        sim_clock_hasten(machine->clock, &loop->partner->mail_timer,
                         sim_clock_after(machine->clock, machine->mail_delay));
    }
}

void sim_loop_init(struct sim_loop *loop, struct sim_machine *machine)
{
    *loop = (struct sim_loop){
        .host = {monotonic_ms, wall_us, random_bits, start_job, log_line},
        .machine = machine,
        .turn_timer = {take_turn, &machine->paused_until_us, 0},
        .mail_timer = {deliver_mail, &machine->paused_until_us, 0},
    };
}

void sim_loop_halt(struct sim_loop *loop)
{
    while (!LIST_EMPTY(&loop->jobs))
        finish_job(LIST_FIRST(&loop->jobs)); /* NOLINT(clang-analyzer-unix.Malloc): it unlinks */
    sim_clock_set(loop->machine->clock, &loop->turn_timer, NEVER);
    sim_clock_set(loop->machine->clock, &loop->mail_timer, NEVER);
    mail_free_all(&loop->in_transit);
    mail_free_all(&loop->inbox);
}
