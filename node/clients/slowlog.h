/* The latest of this node's clients' commands that were slow to run. */
#pragma once

#include <sys/queue.h>

#include "node/commands/command.h"

struct slowlog {
    int64_t threshold_us; /* negative for none */
    int64_t max_length;

    /* Private. */
    TAILQ_HEAD(slow_entries, slow_entry) entries; /* newest first */
    int64_t length;
    int64_t total;
};

void slowlog_init(struct slowlog *slowlog, int64_t threshold_us, int64_t max_length);

static inline bool slowlog_takes(const struct slowlog *slowlog, uint64_t time_us)
{
    return time_us >= (uint64_t)slowlog->threshold_us && slowlog->max_length > 0;
}

/* Keeps a few kilobytes of the call at most, and none of the arguments of a COMMAND_SECRET. */
void slowlog_add(struct slowlog *slowlog, const struct call *call, uint64_t time_us,
                 int64_t wall_ms, const char *client_address, const char *client_name);
void slowlog_clear(struct slowlog *slowlog);
int64_t slowlog_length(struct slowlog *slowlog);

/* An array of up to `count` entries, newest first. */
void slowlog_reply(struct slowlog *slowlog, int64_t count, struct reply *reply);

/* How many it has ever taken. */
static inline uint64_t slowlog_total(const struct slowlog *slowlog)
{
    return (uint64_t)slowlog->total;
}
