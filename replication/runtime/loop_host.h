/* A host on a libuv loop: jobs go to libuv's threads. */
#pragma once

#include <uv.h>

#include "replication/runtime/shared_loop.h"

struct loop_host {
    struct host host;
    uv_loop_t *loop;
    struct shared_loop *shared; /* whose loop that is, if it takes urgent jobs */
    void (*log)(enum log_level level, const char *line);
};

void loop_host_init(struct loop_host *host, uv_loop_t *loop,
                    void (*log)(enum log_level level, const char *line));
