/* A simulated machine's clocks and threads, and the loops that run on it. */
#pragma once

#include <stdio.h>
#include <sys/queue.h>

#include "replication/applier/mail.h"
#include "replication/io/host.h"
#include "replication/tests/sim_clock.h"

/* What the loops of one machine share. The fields may be changed at any time, but `drift_ppm` only
 * while no loop runs. */
struct sim_machine {
    struct sim_clock *clock;
    char name[2];
    FILE *trace; /* for its log; may be NULL */

    int64_t drift_ppm;     /* of the monotonic clock */
    int64_t wall_error_ms; /* of the wall clock */
    uint64_t paused_until_us;
    uint64_t starved_ms; /* unless 0, it pauses for about this long after each slice of work */
    uint64_t worked_ms;  /* added to the monotonic clock, for work that takes time within a turn */
    struct sim_delay job_delay; /* passes before a job runs, and again before it is done */
    struct sim_delay mail_delay;

    uint64_t sync_delay_ms;      /* a job takes this much longer for each of its syncs */
    uint64_t disk_hung_until_us; /* jobs neither run nor end before then */
    uint64_t (*count_syncs)(struct sim_machine *machine); /* so far; may be NULL */

    uint64_t warning_count;
    void (*see_log)(struct sim_machine *machine, const char *line); /* may be NULL */
};

/* The right time, which a wall clock shows if it has no error. */
int64_t sim_true_wall_ms(const struct sim_clock *clock);

/* Gives a core a turn after each event and when it asks for one, as a loop driver does. */
struct sim_loop {
    struct host host;
    struct sim_machine *machine;
    uint64_t (*turn)(struct sim_loop *loop, struct mail_queue *inbox, struct mail_queue *outbox);
    struct sim_loop *partner; /* gets its mail */
    uint64_t stuck_until_us;  /* it takes no turn before then */

    struct sim_timer turn_timer;
    struct sim_timer mail_timer;
    struct mail_queue in_transit;
    struct mail_queue inbox;
    LIST_HEAD(, sim_job) jobs;
};

/* The caller then sets `turn` and `partner`. */
void sim_loop_init(struct sim_loop *loop, struct sim_machine *machine);

/* Asks for a turn, as any event on a real loop does. */
void sim_loop_wake(struct sim_loop *loop);

/* Ends its jobs at once, so that their owners can be freed, and drops its mail and its turns. */
void sim_loop_halt(struct sim_loop *loop);
