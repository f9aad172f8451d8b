#include "replication/runtime/loop_host.h"

#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/entropy.h"
#include "proto/base/memory.h"
#include "replication/runtime/clock.h"

static uv_loop_t *loop_of(struct host *host)
{
    return CONTAINER_OF(host, struct loop_host, host)->loop;
}

static uint64_t monotonic_ms(struct host *host)
{
    (void)host;
    return clock_monotonic_ms();
}

static int64_t wall_us(struct host *host)
{
    (void)host;
    return clock_read_us(CLOCK_REALTIME);
}

static uint64_t random_bits(struct host *host)
{
    (void)host;
    return entropy_draw();
}

static void log_line(struct host *host, enum log_level level, const char *line)
{
    CONTAINER_OF(host, struct loop_host, host)->log(level, line);
}

static void run_work(uv_work_t *work)
{
    struct job *job = work->data;
    job->run(job);
}

static void finish_work(uv_work_t *work, int status)
{
    (void)status;
    struct job *job = work->data;
    free(work);
    job->done(job);
}

static void start_job(struct host *host, struct job *job)
{
    if (job->urgent) {
        shared_loop_start_urgent_job(CONTAINER_OF(host, struct loop_host, host)->shared, job);
        return;
    }
    uv_work_t *work = must_malloc(sizeof *work);
    work->data = job;
    uv_queue_work(loop_of(host), work, run_work, finish_work);
}

/* It lives in memory that is shared with the child, which leaves its result here. */
struct child {
    struct job wait;
    struct frozen_job *job;
    pid_t pid;
    bool succeeded;
    struct error error;
};

static _Noreturn void run_child(struct child *child, pid_t parent)
{
    /* It must not outlive the node, nor keep the node's ports and peers' links open. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    (void)signal(SIGINT, SIG_IGN);
    (void)signal(SIGTERM, SIG_IGN);
    closefrom(STDERR_FILENO + 1);
    child->succeeded = child->job->run(child->job, &child->error);
    _exit(EXIT_SUCCESS);
}

static void wait_for_child(struct job *job)
{
    struct child *child = CONTAINER_OF(job, struct child, wait);
    while (child->pid > 0 && waitpid(child->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
}

static void finish_child(struct job *job)
{
    struct child *child = CONTAINER_OF(job, struct child, wait);
    child->job->done(child->job, child->succeeded ? NULL : &child->error);
    munmap(child, sizeof *child);
}

static void start_frozen_job(struct host *host, struct frozen_job *job)
{
    struct child *child =
        mmap(NULL, sizeof *child, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert(child != MAP_FAILED);
    *child = (struct child){.wait = {.run = wait_for_child, .done = finish_child}, .job = job};
    error_set(&child->error, ECHILD, "the child process was killed, perhaps for lack of memory");

    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0)
        run_child(child, parent);
    if (pid < 0)
        error_set(&child->error, errno, "cannot fork: %s", strerror(errno));
    child->pid = pid;
    start_job(host, &child->wait);
}

void loop_host_init(struct loop_host *host, uv_loop_t *loop,
                    void (*log)(enum log_level level, const char *line))
{
    *host = (struct loop_host){
        .host = {monotonic_ms, wall_us, random_bits, start_job, start_frozen_job, log_line},
        .loop = loop,
        .log = log,
    };
}
