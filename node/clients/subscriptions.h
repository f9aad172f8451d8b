/* Subscriptions, for Sentinel's announcements. Clients cannot publish.
 *
 * A connection keeps its own in a short list, and an announcement visits every connection. Both are
 * cheap enough for something that happens when a node fails. */
#pragma once

#include "node/clients/connection.h"

/* In RESP2, a subscriber's replies could be taken for messages, so it may send few commands. */
static inline bool connection_only_listens(const struct connection *connection)
{
    return connection->subscriptions.size > 0 && connection->reply.version == RESP2;
}

/* On failure, `error` is the reply. */
static inline bool subscriber_may_send(const struct connection *connection,
                                       const struct command *command, struct error *error)
{
    return !connection_only_listens(connection) || (command->flags & COMMAND_SUBSCRIBER) != 0 ||
           error_set(error, 0,
                     "ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / "
                     "QUIT / RESET are allowed in this context",
                     command->name);
}

/* No reply may be half written. A subscriber that has left too many messages unread is closed. */
void subscriptions_publish(struct instance *instance, const char *channel, const char *message);
