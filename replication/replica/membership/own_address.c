#include "replication/replica/membership/own_address.h"

#include <stdio.h>

static struct own_address own_address(const char *text, bool is_listened_at)
{
    struct own_address own = {.is_listened_at = is_listened_at};
    (void)snprintf(own.text, sizeof own.text, "%s", text);
    return own;
}

/* With its colon. */
static const char *port_of(const char *address)
{
    const char *colon = strrchr(address, ':');
    return colon != NULL ? colon : address + strlen(address);
}

/* A wildcard gives only the port. */
static struct own_address follow_port(const char *port, const char *listed, const char *configured)
{
    if (strcmp(port_of(configured), port) == 0)
        return own_address(configured, true);
    struct own_address own = {.is_listened_at = true};
    (void)snprintf(own.text, sizeof own.text, "%.*s%s", (int)(port_of(listed) - listed), listed,
                   port);
    return own;
}

struct own_address own_address_choose(const struct placement *placement,
                                      const struct member *listed, const struct member *configured)
{
    const char *listen = placement->peer_listen;
    const char *address = placement->peer_advertise;
    if (address == NULL) {
        bool is_configured = configured != NULL && configured->address[0] != '\0';
        bool has_address = listed->address[0] != '\0';
        address = is_configured ? configured->address : listed->address;
        if (listen != NULL && listen[0] != ':' && (listed->listens_at_address || !has_address))
            address = listen;
        else if (listen != NULL && listed->listens_at_address && has_address)
            return follow_port(listen, listed->address, address);
    }
    /* With no --peer-listen, a node listens at its address if it has one. */
    return own_address(address, listen == NULL ? address[0] != '\0' : strcmp(address, listen) == 0);
}
