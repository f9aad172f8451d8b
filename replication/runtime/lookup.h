/* Name lookups for a libuv loop. getaddrinfo() can block for a long time and cannot be interrupted,
 * so each lookup has a thread of its own, which nobody waits for. It takes no thread from the jobs,
 * and holds up neither another lookup nor the end of the process. */
#pragma once

#include <uv.h>

#include "replication/io/network.h"

/* As a network's look_up() and cancel_lookup(). */
struct lookup *lookup_start(uv_loop_t *loop, const char *address, struct lookup_events *events);
void lookup_cancel(struct lookup *lookup);
