/* Byte streams between simulated machines, which behave as TCP does: what is held up on the way
 * arrives late and in order, and is lost only with its connection. */
#pragma once

#include <sys/queue.h>

#include "replication/io/network.h"
#include "replication/tests/sim_clock.h"

enum {
    SIM_MAX_NODES = 8
};

/* One machine's place on the network. It listens while `network.acceptor` is set. */
struct sim_port {
    struct network network;
    struct sim_network *owner;
    const char *address;      /* a name, which resolves to itself and `ip` */
    uint64_t ip;              /* to change it moves the machine under the same name */
    uint64_t lookup_delay_us; /* of the machine's own lookups; see sim_network_delay_lookups() */
    bool lookups_fail;
    bool silent; /* the machine is off: it neither accepts, refuses nor closes a connection */

    uint64_t label; /* any number, which each channel that is opened here keeps */

    /* Set by the port's user. `wake` follows every event, and a backlog that has shrunk. */
    void (*wake)(struct sim_port *port);
    const uint64_t *paused_until_us;
};

/* The way from one machine to another. The fields may be changed at any time. */
struct sim_route {
    struct sim_delay delay;
    uint64_t bytes_per_ms;  /* for each connection; 0 for no limit */
    uint64_t split_percent; /* the chance that a piece arrives as two */
    uint64_t loss_percent;  /* the chance that a piece is lost, and sent again 200 ms later */
    uint64_t damaged_sends; /* a bit is flipped in each of the next so many */

    uint64_t bytes_sent;
    uint64_t dials;
};

struct sim_network {
    struct sim_clock *clock;
    struct sim_port ports[SIM_MAX_NODES];
    struct sim_route routes[SIM_MAX_NODES][SIM_MAX_NODES]; /* [from][to] */

    uint64_t blocked_until_us[SIM_MAX_NODES][SIM_MAX_NODES];
    LIST_HEAD(, sim_connection) connections;
    LIST_HEAD(, lookup) lookups;
};

/* Every route starts as a copy of `route`. */
void sim_network_init(struct sim_network *network, struct sim_clock *clock, struct sim_route route);

/* Its users must have closed their channels. */
void sim_network_release(struct sim_network *network);

/* Holds up one direction until that time: NEVER for a partition, 0 to end it. */
void sim_network_block(struct sim_network *network, int from, int to, uint64_t until_us);
void sim_network_unblock_all(struct sim_network *network);

/* From now on the node's lookups take that long, also those that are under way. */
void sim_network_delay_lookups(struct sim_network *network, int node, uint64_t delay_us);

/* Breaks each connection between the two by that chance. Both ends hear of it, though not at the
 * same moment, and even if the way is blocked. */
void sim_network_reset(struct sim_network *network, int a, int b, uint64_t percent);

/* The connections between the two that both ends have open. */
int sim_network_connection_count(const struct sim_network *network, int a, int b);

/* Whether the node has a channel open whose far end was opened under that label. That end may be
 * long gone. */
bool sim_network_has_channel_from(const struct sim_network *network, int node, uint64_t label);
