/* Subscriptions, for Sentinel's announcements. Clients cannot publish.
 *
 * A connection keeps its own in a short list, and an announcement visits every connection. Both are
 * cheap enough for something that happens when a node fails. */
#pragma once

#include "node/commands/command.h"

/* In RESP2, a subscriber's replies could be taken for messages, so it may send few commands. */
static inline bool connection_only_listens(const struct connection *connection)
{
    return connection->subscriptions.size > 0 && connection->reply.version == RESP2;
}

/* For a connection that only listens. On failure, `error` is the reply. */
bool listener_may_send(const struct command *command, struct error *error);

/* No reply may be half written. A subscriber that has left too many messages unread is closed. */
void subscriptions_publish(struct instance *instance, const char *channel, const char *message);
