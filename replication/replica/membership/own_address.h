/* The peer address under which a node asks to be listed. It is chosen anew at each start:
 *
 * 1. --peer-advertise.
 * 2. --peer-listen, if the node listened at its listed address so far. Otherwise that address is a
 *    proxy's or a NAT's, and does not follow.
 * 3. Its own entry in --cluster.
 * 4. Its listed address. */
#pragma once

#include "replication/replica/core/options.h"

struct own_address {
    char text[2 * ADDRESS_MAX]; /* not checked */
    bool is_listened_at;
};

/* `configured` is its entry in --cluster, or NULL. */
struct own_address own_address_choose(const struct placement *placement,
                                      const struct member *listed, const struct member *configured);
