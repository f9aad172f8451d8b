/* A client's connection to a node. Bytes take time and arrive in pieces, and the node's sends
 * sometimes have to wait. Requests and replies are reported to the history.
 *
 * It also checks that no command waits for longer than the request timeout. */
#pragma once

#include "cluster-tests/sim/history.h"
#include "cluster-tests/sim/servers.h"

struct wire {
    struct run *run;
    int node;
    int number;
    struct sequence sequence;
    struct operation *first_open;
    size_t open_count;
    bool is_closed; /* as the user sees it */

    struct guest guest;
    struct link link;
    struct client *client; /* NULL once the node's end is gone */
    bool is_reading;
    bool is_lending;
    bool is_hanging_up;
    struct buffer to_node, to_user;
    struct sim_timer node_timer, user_timer;
    uint64_t waiting_since_us; /* for the next reply, and since its node was last paused */
};

/* If the node takes no connections, the wire starts out closed. It must outlive the history's use
 * of its operations. */
void wire_open(struct wire *wire, struct run *run, int node, int number);

/* After the world has ended. */
void wire_release(struct wire *wire);

/* On a closed wire, the operation is abandoned at once. */
struct operation *wire_send(struct wire *wire, const struct action *action);

/* Abandons what is open. The node notices a little later. */
void wire_hang_up(struct wire *wire);
