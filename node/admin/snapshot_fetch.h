/* RAFT FETCH offset: this node's snapshot file, a piece at a time, for `rankd backup`. Offset 0
 * opens the latest snapshot, which the connection then keeps though newer ones replace it. The disk
 * is used off the loop, and only as fast as the client asks. */
#pragma once

#include "node/clients/connection.h"

bool snapshot_fetch_parse(struct call *call, struct error *error);
void snapshot_fetch_run(struct call *call, struct connection *connection);
