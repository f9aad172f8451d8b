/* Network addresses as people write them: "host:port", "1.2.3.4:port" or "[::1]:port". */
#pragma once

#include <uv.h>

#include "proto/base/error.h"

struct address {
    char host[256];
    char port[6];
};

bool address_parse(const char *text, struct address *address, struct error *error);

/* Resolves the address, which may block, and listens on it with an initialised handle. */
bool address_listen(uv_tcp_t *listener, const char *text, uv_connection_cb on_connection,
                    struct error *error);
