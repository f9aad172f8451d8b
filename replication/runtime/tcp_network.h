/* The network as TCP on a libuv loop. */
#pragma once

#include <uv.h>

#include "proto/base/error.h"
#include "replication/io/network.h"

struct tcp_network {
    struct network network;
    uv_tcp_t listener;
    char input[256 << 10]; /* every channel reads into this */
};

void tcp_network_init(struct tcp_network *network, uv_loop_t *loop);
bool tcp_network_listen(struct tcp_network *network, const char *address, struct error *error);

/* Stops listening. The channels are their users' to close. */
void tcp_network_close(struct tcp_network *network);
