/* Tells others how a node is doing: over HTTP, and to the service manager that started it. */
#pragma once

#include "node/server/http.h"
#include "node/server/node.h"
#include "replication/runtime/runtime.h"

/* All zeros is a monitor that tells nobody. */
struct monitor {
    struct node *node;
    struct runtime *runtime;
    struct http_handler handler;
    struct http_server *http; /* or NULL */
    uv_timer_t timer;
    const char *notify_path; /* NULL unless there is a service manager, and so a timer */
    const char *told;        /* the service manager, last */
};

/* The liveness probe is answered from now on, since checking the data can take minutes. The rest
 * waits for the loop, which must not run before the monitor is started or closed. */
bool monitor_listen(struct monitor *monitor, uv_loop_t *loop, const char *address,
                    struct error *error);
void monitor_start(struct monitor *monitor, uv_loop_t *loop, struct node *node,
                   struct runtime *runtime);
void monitor_close(struct monitor *monitor); /* once */
