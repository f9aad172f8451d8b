#pragma once

#include "proto/base/buffer.h"
#include "replication/status.h"

/* Appends a line of INFO for each. */
void raft_describe_members(const struct replication_status *status, struct buffer *out);
