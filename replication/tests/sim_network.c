/* A connection is two channels. Each has a queue of the packets on their way to it, and one timer
 * for the first of those. The connection is freed when neither end has a user. */
#include "replication/tests/sim_network.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/memory.h"

enum {
    PACKET_SIZE = 16 << 10,
    SOCKET_BUFFER_SIZE = 64 << 10, /* what has left the process, and no longer counts as backlog */
    RETRANSMISSION_US = 200 * US_PER_MS,
};

enum packet_kind {
    PACKET_DIAL,
    PACKET_ACCEPT,
    PACKET_DATA,
    PACKET_CLOSE,
    PACKET_RESET, /* a close that no block holds up */
};

struct packet {
    STAILQ_ENTRY(packet) siblings;
    enum packet_kind kind;
    uint64_t arrival_us;
    size_t size;
    char data[];
};

struct channel {
    struct sim_connection *connection;
    struct channel *far;
    int node;
    struct channel_events *events; /* NULL unless it has a user */
    uint64_t label;                /* its port's when it got a user; UINT64_MAX until then */

    struct sim_timer timer;
    STAILQ_HEAD(, packet) inbound;
    size_t inbound_bytes;
    uint64_t busy_until_us; /* of the way to here */
    bool ending;            /* the last packet that it will get has been sent */
};

struct sim_connection {
    LIST_ENTRY(sim_connection) siblings;
    struct sim_network *network;
    struct channel ends[2];
};

static struct sim_port *port_of(const struct channel *channel)
{
    return &channel->connection->network->ports[channel->node];
}

static struct sim_route *route_to(const struct channel *channel)
{
    return &channel->connection->network->routes[channel->far->node][channel->node];
}

static void await_next_packet(struct channel *channel)
{
    struct sim_network *network = channel->connection->network;
    const struct packet *next = STAILQ_FIRST(&channel->inbound);
    uint64_t time_us = next != NULL ? next->arrival_us : NEVER;
    if (next != NULL && next->kind != PACKET_RESET)
        time_us = MAX(time_us, network->blocked_until_us[channel->far->node][channel->node]);
    sim_clock_set(network->clock, &channel->timer, time_us);
}

static struct packet *transmit(struct channel *to, enum packet_kind kind, struct slice bytes)
{
    struct sim_clock *clock = to->connection->network->clock;
    struct sim_route *route = route_to(to);
    to->busy_until_us = MAX(to->busy_until_us, clock->now_us);
    if (route->bytes_per_ms != 0)
        to->busy_until_us += bytes.size * US_PER_MS / route->bytes_per_ms;

    struct packet *packet = must_malloc(sizeof *packet + bytes.size);
    packet->kind = kind;
    packet->arrival_us = sim_clock_after(clock, route->delay) + to->busy_until_us - clock->now_us;
    if (route->loss_percent > 0 && sim_clock_chance(clock, route->loss_percent))
        packet->arrival_us += RETRANSMISSION_US;
    packet->size = bytes.size;
    if (bytes.size > 0)
        memcpy(packet->data, bytes.data, bytes.size);
    route->bytes_sent += bytes.size;
    to->inbound_bytes += bytes.size;
    STAILQ_INSERT_TAIL(&to->inbound, packet, siblings);
    if (STAILQ_FIRST(&to->inbound) == packet)
        await_next_packet(to);
    return packet;
}

static void send_signal(struct channel *to, enum packet_kind kind)
{
    if (!to->ending)
        transmit(to, kind, (struct slice){0});
    to->ending |= kind == PACKET_CLOSE || kind == PACKET_RESET;
}

static struct packet *take_packet(struct channel *channel)
{
    struct packet *packet = STAILQ_FIRST(&channel->inbound);
    STAILQ_REMOVE_HEAD(&channel->inbound, siblings);
    channel->inbound_bytes -= packet->size;
    return packet;
}

static void lose_inbound(struct channel *channel)
{
    while (!STAILQ_EMPTY(&channel->inbound))
        free(take_packet(channel));
    channel->busy_until_us = 0;
    channel->ending = false;
    await_next_packet(channel);
}

static void give_up(struct channel *channel)
{
    struct sim_connection *connection = channel->connection;
    channel->events = NULL;
    if (channel->far->events != NULL)
        return;
    lose_inbound(channel);
    lose_inbound(channel->far);
    LIST_REMOVE(connection, siblings);
    free(connection);
}

static size_t backlog(const struct channel *channel)
{
    return MAX(channel->far->inbound_bytes, SOCKET_BUFFER_SIZE) - SOCKET_BUFFER_SIZE;
}

static void close_channel(struct channel *channel)
{
    if (backlog(channel) > 0)
        lose_inbound(channel->far);
    if (!port_of(channel)->silent)
        send_signal(channel->far, PACKET_CLOSE);
    give_up(channel);
}

static void send_bytes(struct channel *channel, struct buffer *bytes)
{
    struct sim_clock *clock = channel->connection->network->clock;
    struct sim_route *route = route_to(channel->far);
    if (route->damaged_sends > 0) {
        route->damaged_sends--;
        uint64_t bit = random_below(&clock->random, 8 * bytes->size);
        ((uint8_t *)bytes->data)[bit / 8] ^= 1U << bit % 8;
    }
    for (size_t at = 0, size; at < bytes->size && !channel->far->ending; at += size) {
        size = MIN(bytes->size - at, PACKET_SIZE);
        if (sim_clock_chance(clock, route->split_percent))
            size = 1 + random_below(&clock->random, size);
        transmit(channel->far, PACKET_DATA, (struct slice){bytes->data + at, size});
    }
    bytes->size = 0;
}

/* A packet for an end that has no user. */
static void answer(struct channel *channel, enum packet_kind kind)
{
    struct sim_port *port = port_of(channel);
    struct acceptor *acceptor = port->network.acceptor;
    if (port->silent)
        return;
    if (kind == PACKET_DIAL && acceptor != NULL) {
        channel->label = port_of(channel)->label;
        channel->events = acceptor->accept(acceptor, channel);
    }
    send_signal(channel->far, channel->events != NULL ? PACKET_ACCEPT : PACKET_CLOSE);
}

static void deliver(struct sim_timer *timer)
{
    struct channel *channel = CONTAINER_OF(timer, struct channel, timer);
    struct channel_events *events = channel->events;
    if (backlog(channel->far) > 0)
        port_of(channel->far)->wake(port_of(channel->far));
    if (port_of(channel)->wake != NULL)
        port_of(channel)->wake(port_of(channel));
    struct packet *packet = take_packet(channel);
    await_next_packet(channel);

    if (events == NULL) {
        answer(channel, packet->kind);
    } else if (packet->kind == PACKET_ACCEPT) {
        events->connected(events);
    } else if (packet->kind == PACKET_DATA) {
        events->received(events, (struct slice){packet->data, packet->size});
    } else {
        give_up(channel);
        events->closed(events, "it closed the connection");
    }
    free(packet);
}

struct lookup {
    LIST_ENTRY(lookup) siblings;
    struct sim_timer timer;
    struct sim_port *port;
    struct lookup_events *events;
    uint64_t started_us;
    char name[NUMERIC_ADDRESS_ROOM / 2];
};

static bool is_numeric(const char *address)
{
    return strchr(address, '#') != NULL;
}

static void write_numbers(char *numbers, const char *name, uint64_t ip)
{
    (void)snprintf(numbers, NUMERIC_ADDRESS_ROOM, "%s#%" PRIu64, name, ip);
}

static void cancel_lookup(struct lookup *lookup)
{
    sim_clock_set(lookup->port->owner->clock, &lookup->timer, NEVER);
    LIST_REMOVE(lookup, siblings);
    free(lookup);
}

static void end_lookup(struct sim_timer *timer)
{
    struct lookup *lookup = CONTAINER_OF(timer, struct lookup, timer);
    struct sim_port *port = lookup->port;
    struct lookup_answer answer = {0};
    error_set(&answer.failure, 0, port->lookups_fail ? "no nameserver answers" : "no such name");
    for (int node = 0; node < SIM_MAX_NODES && !port->lookups_fail; node++) {
        const struct sim_port *named = &port->owner->ports[node];
        if (strcmp(named->address, lookup->name) == 0)
            write_numbers(answer.addresses[answer.count++], named->address, named->ip);
    }
    port->wake(port);
    lookup->events->ended(lookup->events, &answer);
    cancel_lookup(lookup);
}

static void await_answer(struct lookup *lookup)
{
    sim_clock_set(lookup->port->owner->clock, &lookup->timer,
                  lookup->started_us + lookup->port->lookup_delay_us);
}

static struct lookup *look_up(struct network *interface, const char *address,
                              struct lookup_events *events)
{
    struct sim_port *port = CONTAINER_OF(interface, struct sim_port, network);
    struct lookup *lookup = must_malloc(sizeof *lookup);
    *lookup = (struct lookup){.timer = {end_lookup, port->paused_until_us, 0},
                              .port = port,
                              .events = events,
                              .started_us = port->owner->clock->now_us};
    (void)snprintf(lookup->name, sizeof lookup->name, "%s", address);
    LIST_INSERT_HEAD(&port->owner->lookups, lookup, siblings);
    await_answer(lookup);
    return lookup;
}

void sim_network_delay_lookups(struct sim_network *network, int node, uint64_t delay_us)
{
    network->ports[node].lookup_delay_us = delay_us;
    for (struct lookup *each = LIST_FIRST(&network->lookups); each != NULL;
         each = LIST_NEXT(each, siblings)) {
        if (each->port == &network->ports[node])
            await_answer(each);
    }
}

/* An address that nobody has leads to the last port, where nothing listens. */
static int node_at(const struct sim_network *network, const char *address)
{
    for (int node = 0; node < SIM_MAX_NODES; node++) {
        char numbers[NUMERIC_ADDRESS_ROOM];
        write_numbers(numbers, network->ports[node].address, network->ports[node].ip);
        if (strcmp(numbers, address) == 0)
            return node;
    }
    return SIM_MAX_NODES - 1;
}

static struct channel *dial(struct network *interface, const char *address,
                            struct channel_events *events)
{
    struct sim_port *port = CONTAINER_OF(interface, struct sim_port, network);
    struct sim_network *network = port->owner;
    const int nodes[2] = {(int)(port - network->ports), node_at(network, address)};
    struct sim_connection *connection = must_malloc(sizeof *connection);
    connection->network = network;
    LIST_INSERT_HEAD(&network->connections, connection, siblings);
    for (int end = 0; end < 2; end++) {
        connection->ends[end] = (struct channel){
            .connection = connection,
            .far = &connection->ends[1 - end],
            .node = nodes[end],
            .label = end == 0 ? port->label : UINT64_MAX,
            .timer = {deliver, network->ports[nodes[end]].paused_until_us, 0},
        };
        STAILQ_INIT(&connection->ends[end].inbound);
    }
    connection->ends[0].events = events;
    network->routes[nodes[0]][nodes[1]].dials++;
    send_signal(&connection->ends[1], PACKET_DIAL);
    return &connection->ends[0];
}

void sim_network_init(struct sim_network *network, struct sim_clock *clock, struct sim_route route)
{
    static const char *const addresses[SIM_MAX_NODES] = {"a:1", "b:1", "c:1", "d:1",
                                                         "e:1", "f:1", "g:1", "h:1"};
    *network = (struct sim_network){.clock = clock};
    for (int from = 0; from < SIM_MAX_NODES; from++) {
        network->ports[from] = (struct sim_port){
            .network = {NULL, is_numeric, look_up, cancel_lookup, dial, send_bytes, backlog,
                        close_channel},
            .owner = network,
            .address = addresses[from],
        };
        for (int to = 0; to < SIM_MAX_NODES; to++)
            network->routes[from][to] = route;
    }
}

void sim_network_release(struct sim_network *network)
{
    assert(LIST_EMPTY(&network->connections) && LIST_EMPTY(&network->lookups));
}

static void await_all_packets(struct sim_network *network)
{
    for (struct sim_connection *each = LIST_FIRST(&network->connections); each != NULL;
         each = LIST_NEXT(each, siblings)) {
        await_next_packet(&each->ends[0]);
        await_next_packet(&each->ends[1]);
    }
}

void sim_network_block(struct sim_network *network, int from, int to, uint64_t until_us)
{
    network->blocked_until_us[from][to] = until_us;
    await_all_packets(network);
}

void sim_network_unblock_all(struct sim_network *network)
{
    memset(network->blocked_until_us, 0, sizeof network->blocked_until_us);
    await_all_packets(network);
}

static bool joins(const struct sim_connection *connection, int a, int b)
{
    int first = connection->ends[0].node;
    int second = connection->ends[1].node;
    return (first == a && second == b) || (first == b && second == a);
}

void sim_network_reset(struct sim_network *network, int a, int b, uint64_t percent)
{
    for (struct sim_connection *each = LIST_FIRST(&network->connections); each != NULL;
         each = LIST_NEXT(each, siblings)) {
        if (!joins(each, a, b) || !sim_clock_chance(network->clock, percent))
            continue;
        for (int end = 0; end < 2; end++) {
            lose_inbound(&each->ends[end]);
            send_signal(&each->ends[end], PACKET_RESET);
        }
    }
}

int sim_network_connection_count(const struct sim_network *network, int a, int b)
{
    int count = 0;
    for (const struct sim_connection *each = LIST_FIRST(&network->connections); each != NULL;
         each = LIST_NEXT(each, siblings))
        count += joins(each, a, b) && each->ends[0].events != NULL && each->ends[1].events != NULL;
    return count;
}

bool sim_network_has_channel_from(const struct sim_network *network, int node, uint64_t label)
{
    for (const struct sim_connection *each = LIST_FIRST(&network->connections); each != NULL;
         each = LIST_NEXT(each, siblings)) {
        for (const struct channel *end = each->ends; end < each->ends + 2; end++) {
            if (end->node == node && end->events != NULL && end->far->label == label)
                return true;
        }
    }
    return false;
}
