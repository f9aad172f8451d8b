#include "replication/runtime/address.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    BACKLOG = 4096,
    HIGHEST_PORT = 65535,
};

static bool is_port(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 5 || text[digits] != '\0')
        return false;
    long port = strtol(text, NULL, 10);
    return port >= 1 && port <= HIGHEST_PORT;
}

bool address_parse(const char *text, struct address *address, struct error *error)
{
    const char *colon = strrchr(text, ':');
    if (colon == NULL || !is_port(colon + 1))
        return error_set(error, 0, "'%s' is not HOST:PORT with a port from 1 to 65535", text);

    const char *host = text;
    size_t length = (size_t)(colon - text);
    if (length >= 2 && host[0] == '[' && host[length - 1] == ']') {
        host++;
        length -= 2;
    } else if (memchr(host, ':', length) != NULL) {
        return error_set(error, 0, "'%s' needs brackets around its IPv6 address: [::1]:7001", text);
    }
    if (length == 0 || length >= sizeof address->host)
        return error_set(error, 0, "'%s' needs a host of 1 to 255 characters", text);

    (void)snprintf(address->host, sizeof address->host, "%.*s", (int)length, host);
    (void)snprintf(address->port, sizeof address->port, "%s", colon + 1);
    return true;
}

bool address_listen(uv_tcp_t *listener, const char *text, uv_connection_cb on_connection,
                    struct error *error)
{
    struct address address;
    if (!address_parse(text, &address, error))
        return false;

    uv_getaddrinfo_t lookup;
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    int status = uv_getaddrinfo(listener->loop, &lookup, NULL, address.host, address.port, &hints);
    if (status == 0) {
        status = uv_tcp_bind(listener, lookup.addrinfo->ai_addr, 0);
        uv_freeaddrinfo(lookup.addrinfo);
    }
    if (status == 0)
        status = uv_listen((uv_stream_t *)listener, BACKLOG, on_connection);
    if (status != 0)
        return error_set(error, -status, "cannot listen on %s: %s", text, uv_strerror(status));
    return true;
}
