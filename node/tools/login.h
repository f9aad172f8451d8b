/* From a tool's settings to a connection with a node. */
#pragma once

#include "node/cli/settings.h"
#include "node/tools/remote.h"

/* Release it even after a failure. */
bool login_load(struct access *access, const struct settings *settings, struct error *error);

/* Connects, checks that the server is a rankd, and makes its reads linearizable whatever that
 * node's default. If `info` is not NULL, it gets the reply to INFO, to free even after a failure.
 */
struct remote *login_connect(const struct access *access, const char *address, redisReply **info,
                             struct error *error);

/* Has an empty log entry committed, and applied by that node. So it shows that a write would get
 * through, and leaves the node with every write that was acknowledged before. */
bool node_pass_entry(struct remote *node, struct error *error);

/* For trying again, until the timeout, after failures with the code EAGAIN. All zeros is new. */
struct retries {
    uint64_t until_ms;
};

bool retries_allow(struct retries *retries, const struct access *access, const struct error *error);
