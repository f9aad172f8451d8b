/* How much one client may ask of a node. */
#pragma once

enum {
    /* Past these comes a protocol error. */
    MAX_COMMAND_BYTES = 64 << 20,
    MAX_ARGUMENTS = 8 << 20,
    MAX_INLINE_BYTES = 64 << 10,

    /* Before it has authenticated, this is the limit on a command, on the input that is read ahead,
     * and on the output that is unread. */
    UNAUTHENTICATED_BYTES = 1 << 10,

    /* Past these a transaction is refused. */
    MAX_TRANSACTION_BYTES = 64 << 20,
    MAX_TRANSACTION_COMMANDS = 2000000,

    /* What is taken from a client in one turn, so that the others get theirs. */
    TURN_COMMANDS = 1024,
    TURN_BYTES = 256 << 10,

    /* Past these, its next commands wait for earlier ones to be answered. */
    UNANSWERED_COMMANDS = 8 * TURN_COMMANDS,
    UNANSWERED_BYTES = 8 * TURN_BYTES,

    /* A write waits for room in replication for this share of the request timeout. */
    ROOM_WAIT_PERCENT = 80,

    /* TRYAGAIN waits until the client has sent nothing for this long. */
    QUIET_MS = 100,

    /* With this much output unread, its commands wait until it reads. */
    UNREAD_PAUSE_BYTES = 64 << 20,

    /* A read whose reply would take the unread output past this gets an error instead. */
    UNREAD_MAX_BYTES = 512 << 20,

    /* A write that starts past that limit still takes effect, but its reply must fit in this. */
    SHORT_REPLY_BYTES = 256,

    /* A connection may hold this much whatever maxmemory-clients says. */
    SMALL_SHARE_BYTES = 8 << 10,

    /* A client that reads none of its replies for this long, while others wait for their room, is
     * closed. */
    STALL_MS = 2000,

    /* How much input is read beyond the commands that have been taken. The second applies while
     * output is unread, since many clients read nothing until they have sent a whole pipeline. */
    READ_AHEAD_BYTES = 1 << 20,
    UNREAD_READ_AHEAD_BYTES = 128 << 20,

    /* A client that stays at both of those limits for this long is waiting for us while we wait for
     * it. The rest of its input is refused. */
    DEADLOCK_MS = 5000,
};
