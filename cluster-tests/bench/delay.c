/* rankd-delay is a TCP proxy that holds every byte, and the end of the stream, for a fixed time in
 * each direction. One thread stamps what arrives and another sends it when it is due, so the delay
 * adds to latency and takes nothing from throughput. */
#include <err.h>
#include <errno.h>
#include <openssl/bio.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/base/memory.h"

enum {
    CHUNK_SIZE = 1 << 16,
    SECOND_NS = 1000000000
};

struct chunk {
    struct timespec due;
    size_t size; /* 0 ends the stream */
    char data[];
};

/* One direction of a connection. */
struct lane {
    int source;
    int sink;
    long delay_ns;
    int queue[2]; /* a pipe of pointers to chunks, whose capacity bounds what is held */
};

struct link {
    int near;
    const char *target;
    long delay_ns;
};

static pthread_t start_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, argument) != 0)
        errx(1, "cannot start a thread");
    return thread;
}

static void *deliver(void *argument)
{
    const struct lane *lane = argument;
    for (void *pointer; read(lane->queue[0], &pointer, sizeof pointer) == sizeof pointer;) {
        struct chunk *chunk = pointer;
        while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &chunk->due, NULL) == EINTR)
            continue;
        if (chunk->size == 0 ||
            send(lane->sink, chunk->data, chunk->size, MSG_NOSIGNAL) != (ssize_t)chunk->size)
            shutdown(lane->sink, SHUT_RDWR);
        free(chunk);
    }
    return NULL;
}

static void *collect(void *argument)
{
    struct lane *lane = argument;
    if (pipe(lane->queue) != 0)
        err(1, "cannot make a pipe");
    pthread_t deliverer = start_thread(deliver, lane);
    for (ssize_t size = 1; size > 0;) {
        char data[CHUNK_SIZE];
        size = recv(lane->source, data, sizeof data, 0);
        size_t kept = size > 0 ? (size_t)size : 0;
        struct chunk *chunk = must_malloc(sizeof *chunk + kept);
        clock_gettime(CLOCK_MONOTONIC, &chunk->due);
        chunk->due.tv_sec += (chunk->due.tv_nsec + lane->delay_ns) / SECOND_NS;
        chunk->due.tv_nsec = (chunk->due.tv_nsec + lane->delay_ns) % SECOND_NS;
        chunk->size = kept;
        void *pointer = chunk;
        memcpy(chunk->data, data, kept);
        if (write(lane->queue[1], &pointer, sizeof pointer) != sizeof pointer)
            err(1, "cannot queue a chunk");
    }
    close(lane->queue[1]);
    pthread_join(deliverer, NULL);
    close(lane->queue[0]);
    return NULL;
}

static void *carry(void *argument)
{
    struct link *link = argument;
    BIO *dialled = BIO_new_connect(link->target);
    BIO_set_conn_mode(dialled, BIO_SOCK_NODELAY);
    if (BIO_do_connect(dialled) > 0) {
        int far = (int)BIO_get_fd(dialled, NULL);
        struct lane there = {.source = link->near, .sink = far, .delay_ns = link->delay_ns};
        struct lane back = {.source = far, .sink = link->near, .delay_ns = link->delay_ns};
        pthread_t other = start_thread(collect, &back);
        collect(&there);
        pthread_join(other, NULL);
    }
    BIO_free(dialled);
    close(link->near);
    free(link);
    return NULL;
}

static void leave(int signal_number)
{
    (void)signal_number;
    _exit(0);
}

int main(int argc, char **argv)
{
    char *end = NULL;
    double delay_ms = argc == 4 ? strtod(argv[3], &end) : 0;
    if (!end || *end || !(delay_ms > 0 && delay_ms < 1e6))
        errx(2, "usage: rankd-delay LISTEN-HOST:PORT TARGET-HOST:PORT ONE-WAY-MS");
    (void)signal(SIGTERM, leave);
    prctl(PR_SET_TIMERSLACK, 1UL);

    BIO *listener = BIO_new_accept(argv[1]);
    BIO_set_bind_mode(listener, BIO_BIND_REUSEADDR);
    if (BIO_do_accept(listener) <= 0)
        errx(1, "cannot listen on %s", argv[1]);
    warnx("listening");
    for (;;) {
        int near = BIO_accept_ex((int)BIO_get_fd(listener, NULL), NULL, 0);
        if (near < 0)
            err(1, "cannot accept a connection");
        BIO_set_tcp_ndelay(near, 1); /* which BIO_accept_ex() takes as an option, and ignores */
        struct link *link = must_malloc(sizeof *link);
        *link = (struct link){near, argv[2], (long)(delay_ms * 1e6)};
        pthread_detach(start_thread(carry, link));
    }
}
