#include "cluster-tests/sim/wire.h"

#include <sys/param.h>

#include "cluster-tests/sim/resp_text.h"

enum {
    TRAVEL_US = 400,
    LATENESS_MS = 100, /* for travel, and for the turns in between */
};

static void schedule(struct wire *wire, struct sim_timer *timer)
{
    struct sim_clock *clock = &wire->run->world->clock;
    sim_clock_hasten(clock, timer, sim_clock_after(clock, (struct sim_delay){20, TRAVEL_US}));
}

/* ---- The node's end ---- */

static struct wire *wire_of(struct link *link)
{
    return CONTAINER_OF(link, struct wire, link);
}

static bool send_bytes(struct link *link, struct slice bytes)
{
    struct wire *wire = wire_of(link);
    buffer_append(&wire->to_user, bytes.data, bytes.size);
    schedule(wire, &wire->user_timer);
    wire->waiting_since_us =
        MAX(wire->waiting_since_us, run_node(wire->run, wire->node)->machine.paused_until_us);
    wire->is_lending = one_in(wire->run, 16);
    if (wire->is_lending)
        schedule(wire, &wire->node_timer);
    return !wire->is_lending;
}

static void set_reading(struct link *link, bool reading)
{
    wire_of(link)->is_reading = reading;
    schedule(wire_of(link), &wire_of(link)->node_timer);
}

static void close_link(struct link *link)
{
    struct wire *wire = wire_of(link);
    wire->is_hanging_up = true;
    schedule(wire, &wire->node_timer);
}

static void get_addresses(struct link *link, char *peer, char *local, size_t size)
{
    (void)snprintf(peer, size, "user:%d", wire_of(link)->number);
    (void)snprintf(local, size, "%s:1", run_name(wire_of(link)->run, wire_of(link)->node));
}

static void evict(struct guest *guest)
{
    struct wire *wire = CONTAINER_OF(guest, struct wire, guest);
    LIST_REMOVE(guest, siblings);
    wire->client = NULL;
    run_set_timer(wire->run, &wire->node_timer, NEVER);
    schedule(wire, &wire->user_timer);
}

static void reach_node(struct sim_timer *timer)
{
    struct wire *wire = CONTAINER_OF(timer, struct wire, node_timer);
    sim_loop_wake(&run_node(wire->run, wire->node)->applier_loop);
    if (wire->is_hanging_up) {
        REQUIRE(wire->run, wire->is_closed || !server_of(wire->run, wire->node)->accepts,
                "%s closed connection %d, though it goes on running",
                run_name(wire->run, wire->node), wire->number);
        client_close(wire->client);
        evict(&wire->guest);
        return;
    }
    if (wire->is_lending) {
        wire->is_lending = false;
        client_sent(wire->client);
    }
    size_t size = wire->to_node.size;
    if (!wire->is_reading || size == 0)
        return;
    if (one_in(wire->run, 8)) {
        size = 1 + draw(wire->run, size);
        schedule(wire, timer);
    }
    client_receive(wire->client, (struct slice){wire->to_node.data, size});
    buffer_consume(&wire->to_node, size);
}

/* ---- The user's end ---- */

static void close_user_end(struct wire *wire)
{
    if (!wire->is_closed)
        run_note(wire->run, "connection %d ends", wire->number);
    wire->is_closed = true;
    for (; wire->first_open != NULL; wire->first_open = wire->first_open->next)
        history_abandon(wire->run->history, wire->first_open);
    wire->open_count = 0;
}

/* The node's clock may be a tenth slow. */
static void check_punctuality(struct wire *wire, const struct operation *operation)
{
    struct run *run = wire->run;
    uint64_t limit_ms = run->world->options.applier.request_timeout_ms * 10 / 9 + LATENESS_MS;
    if ((operation->action->flags & ACTION_WAITS_TWICE) != 0)
        limit_ms *= 2;
    REQUIRE(run,
            (operation->action->flags & ACTION_BLOCKS) != 0 ||
                run_now_us(run) <= wire->waiting_since_us + limit_ms * US_PER_MS,
            "#%" PRId64 " waited for longer than the request timeout", operation->tag - TAG_BASE);
    wire->waiting_since_us = run_now_us(run);
}

/* What precedes the command that matters: MULTI, WATCH and the like. */
static void check_preamble(const struct wire *wire, const struct operation *operation)
{
    struct slice reply = buffer_slice(&operation->reply);
    struct slice code = {reply.data, MIN(reply.size, strlen("-TRYAGAIN"))};
    REQUIRE(wire->run,
            slice_equal(reply, slice_of("OK")) || slice_equal(reply, slice_of("QUEUED")) ||
                slice_equal(code, slice_of("-TRYAGAIN")),
            "#%" PRId64 " got %.*s before its last reply", operation->tag - TAG_BASE,
            (int)reply.size, reply.data);
}

static bool take_reply(struct wire *wire, struct slice *in)
{
    struct operation *operation = wire->first_open;
    REQUIRE(wire->run, operation != NULL, "connection %d got a reply too many", wire->number);
    struct slice rest = *in;
    operation->reply.size = 0;
    if (!resp_text_decode(&rest, &operation->reply))
        return false;
    *in = rest;
    check_punctuality(wire, operation);
    if (--operation->replies_due > 0) {
        check_preamble(wire, operation);
        return true;
    }
    wire->first_open = operation->next;
    wire->open_count--;
    history_end(wire->run->history, operation);
    return true;
}

static void reach_user(struct sim_timer *timer)
{
    struct wire *wire = CONTAINER_OF(timer, struct wire, user_timer);
    struct slice in = buffer_slice(&wire->to_user);
    while (!wire->is_closed && in.size > 0 && take_reply(wire, &in))
        continue;
    if (in.size < wire->to_user.size)
        buffer_consume(&wire->to_user, wire->to_user.size - in.size);
    if (wire->client == NULL)
        close_user_end(wire);
}

void wire_open(struct wire *wire, struct run *run, int node, int number)
{
    struct server *server = server_of(run, node);
    *wire = (struct wire){
        .run = run,
        .node = node,
        .number = number,
        .is_closed = !server->accepts,
        .guest = {.evict = evict},
        .link = {send_bytes, set_reading, close_link, close_link, get_addresses},
        .is_reading = true,
        .node_timer = {reach_node, &run_node(run, node)->machine.paused_until_us, 0},
        .user_timer = {.fire = reach_user},
    };
    if (wire->is_closed)
        return;
    LIST_INSERT_HEAD(&server->guests, &wire->guest, siblings);
    wire->client = client_open(node_sessions(server->node), &wire->link);
}

void wire_release(struct wire *wire)
{
    buffer_release(&wire->to_node);
    buffer_release(&wire->to_user);
}

struct operation *wire_send(struct wire *wire, const struct action *action)
{
    struct run *run = wire->run;
    struct operation *operation = history_begin(run->history, &wire->sequence, action, wire->node);
    operation->replies_due = resp_text_encode(buffer_slice(&operation->request), &wire->to_node);
    run_note(run, "#%" PRId64 " to %s on connection %d: %.*s", operation->tag - TAG_BASE,
             run_name(run, wire->node), wire->number, (int)MIN(operation->request.size, 120),
             operation->request.data);
    if (wire->open_count++ == 0) {
        wire->first_open = operation;
        wire->waiting_since_us = run_now_us(run);
    }
    if (wire->is_closed)
        close_user_end(wire);
    else if (wire->client != NULL)
        schedule(wire, &wire->node_timer);
    return operation;
}

void wire_hang_up(struct wire *wire)
{
    close_user_end(wire);
    wire->is_hanging_up = true;
    if (wire->client != NULL)
        schedule(wire, &wire->node_timer);
}
