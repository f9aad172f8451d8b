/* A node's figures in Prometheus's text format. The only texts in them are the names of commands
 * and of members, never a key. */
#pragma once

#include "node/clients/instance.h"

/* `syncs` has the times that the log's writes took to become durable. */
void metrics_write(const struct instance *instance, bool is_ready, const struct histogram *syncs,
                   struct buffer *out);
