/* Clients that are blocked in a pop.
 *
 * They are this node's own business, so a node that dies leaves nobody behind to swallow members. A
 * pop first looks at its keys behind a read barrier, and queues up at each. Whenever a key with a
 * queue has members, the node proposes a round in which the first waiters try again, without
 * blocking. There is one round at a time. If its fate is unknown, the node proposes nothing until
 * that is applied, which settles it; a waiter that may have taken something waits for that, even
 * past its own timeout. */
#pragma once

#include <sys/queue.h>

#include "node/commands/command.h"

struct client;

struct waiters {
    TAILQ_HEAD(, waiter) all; /* in order of arrival */
    uint64_t arrivals;
    uint64_t next_deadline_ms;

    struct table queues;           /* by database and key */
    TAILQ_HEAD(, key_queue) ready; /* those whose keys may have members */
    struct buffer queue_name;
    struct keyspace_observer observer;

    enum {
        ROUND_NONE,
        ROUND_PROPOSED,
        ROUND_IN_DOUBT,
        ROUND_SETTLING,
    } stage;
    uint64_t round;
    struct waiter **trying;
    size_t trying_count;
    bool mailbox_is_large;
};

void waiters_init(struct waiters *waiters);

/* Stands in for a call with COMMAND_BLOCKS. Its one argument is that call, encoded. */
extern const struct command wait_command;

/* Its connection has ended, or can send no more. */
void waiters_note_departure(struct client *client);

struct sessions;

void waiters_turn(struct sessions *sessions);
void waiters_release(struct sessions *sessions);
