#include "cluster-tests/sim/campaign.h"

#include <err.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    HANG_SECONDS = 60,
    TRACE_LINES = 60,
};

struct worker {
    pid_t pid;
    uint64_t seed; /* that it is running, or ran last */
    struct tally tally;
};

/* In memory that the workers share. */
struct board {
    atomic_uint_fast64_t taken_count;
    struct worker workers[CAMPAIGN_MAX_JOBS];
};

static pid_t must_fork(void)
{
    (void)fflush(NULL);
    pid_t pid = fork();
    if (pid < 0)
        err(EXIT_FAILURE, "cannot start a worker");
    return pid;
}

static void start_worker(const struct campaign *campaign, struct board *board,
                         struct worker *worker)
{
    pid_t pid = must_fork();
    if (pid != 0) {
        worker->pid = pid;
        return;
    }
    for (uint64_t taken; (taken = board->taken_count++) < campaign->seed_count;) {
        worker->seed = campaign->first_seed + taken;
        alarm(HANG_SECONDS);
        struct run run = scenario_run(campaign->scenario, worker->seed, NULL);
        tally_add(&worker->tally, &run.tally);
    }
    exit(EXIT_SUCCESS);
}

static void show_end_of_trace(const struct scenario *scenario, uint64_t seed)
{
    pid_t pid = must_fork();
    if (pid != 0) {
        waitpid(pid, NULL, 0);
        return;
    }
    int ends[2];
    if (pipe(ends) != 0)
        err(EXIT_FAILURE, "cannot make a pipe");
    if (must_fork() == 0) {
        FILE *trace = fdopen(ends[1], "w");
        (void)setvbuf(trace, NULL, _IOLBF, 0);
        alarm(HANG_SECONDS);
        scenario_run(scenario, seed, trace);
        _Exit(EXIT_SUCCESS);
    }
    char option[16];
    (void)snprintf(option, sizeof option, "-n%d", TRACE_LINES);
    close(ends[1]);
    dup2(ends[0], STDIN_FILENO);
    execlp("tail", "tail", option, NULL);
    err(EXIT_FAILURE, "cannot run tail");
}

static void report_failure(const struct scenario *scenario, uint64_t seed, int status,
                           bool is_first)
{
    if (WIFSIGNALED(status))
        printf("FAILED: %s, seed %" PRIu64 ": %s\n", scenario->name, seed,
               WTERMSIG(status) == SIGALRM ? "it hangs" : strsignal(WTERMSIG(status)));
    if (is_first)
        show_end_of_trace(scenario, seed);
    printf("to replay it: make sim SCENARIO=%s SEED=%" PRIu64 "\n", scenario->name, seed);
}

bool campaign_run(const struct campaign *campaign, struct tally *tally)
{
    struct board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (board == MAP_FAILED)
        err(EXIT_FAILURE, "cannot share memory with the workers");
    for (uint64_t i = 0; i < campaign->job_count; i++)
        start_worker(campaign, board, &board->workers[i]);

    uint64_t failure_count = 0;
    int status;
    for (pid_t pid; (pid = wait(&status)) > 0;) {
        if (status == 0)
            continue;
        struct worker *worker = board->workers;
        while (worker->pid != pid)
            worker++;
        if (++failure_count >= campaign->max_failures)
            board->taken_count = campaign->seed_count;
        report_failure(campaign->scenario, worker->seed, status, failure_count == 1);
        start_worker(campaign, board, worker);
    }
    for (uint64_t i = 0; i < campaign->job_count; i++)
        tally_add(tally, &board->workers[i].tally);
    munmap(board, sizeof *board);
    return failure_count == 0;
}
