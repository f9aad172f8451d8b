/* Turns one command into a call, and decides what that waits for. A local command with nothing
 * ahead of it is answered on the spot, and all others go into the client's burst for this turn. A
 * command that is refused becomes a local call that replies with the error, so it keeps its place.
 */
#pragma once

#include "node/clients/batch.h"

/* Why no more of a client's input was taken. */
enum hold {
    HOLD_NONE,       /* it holds no whole command */
    HOLD_TURN,       /* the client has had its share of the turn */
    HOLD_UNANSWERED, /* until earlier commands are answered */
    HOLD_UNREAD,     /* until the client reads, or others do and so make room */
    HOLD_ROOM,       /* until replication has room; the client is in the `crowded` queue */
    HOLD_BACKLOG,    /* until the backlog of one of its keys is done: see backlogs.h */
};

/* For one client, in one turn. */
struct dispatch {
    struct pipeline *pipeline;
    struct batches *batches;
    struct buffer *scratch;
    bool has_room;            /* in replication, for writes */
    bool is_overdue;          /* what needs the cluster gets TRYAGAIN */
    bool has_checked_version; /* the command was held for that, and is being taken again */
    int64_t horizon_ms;       /* see backlog_is_in_way() */
    struct burst *burst;      /* NULL until a call has to wait */
};

/* Returns HOLD_NONE if the command was taken, and otherwise what it waits for. */
enum hold dispatch_command(struct dispatch *dispatch, const struct slice *argv, size_t argc);

/* Adds an error as the next reply. */
void dispatch_refuse(struct dispatch *dispatch, const char *text);

/* Hands the burst, if there is one, to the batches. */
void dispatch_finish(struct dispatch *dispatch);
