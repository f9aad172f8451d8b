/* TIME and ROLE. */
#include "node/clients/connection.h"
#include "node/clients/sentinel/services.h"

static void run_script_time(struct call *call)
{
    reply_time(call->reply, microseconds_of_run(call));
}

static void run_time(struct call *call, struct connection *connection)
{
    struct instance *instance = connection->instance;
    reply_time(call->reply,
               microseconds_next(&instance->microseconds, instance_read_clock_us(instance)));
}

/* Clients send writes only to a master, and every node takes them. */
static void run_role(struct call *call, struct connection *connection)
{
    const struct services *services = connection->instance->services;
    if (connection->is_sentinel_only) {
        reply_array(call->reply, 2);
        reply_text(call->reply, "sentinel");
        reply_array(call->reply, services->count);
        for (size_t i = 0; i < services->count; i++)
            reply_text(call->reply, services->items[i].name);
        return;
    }
    reply_array(call->reply, 3);
    reply_text(call->reply, "master");
    reply_integer(call->reply,
                  (int64_t)applier_status(connection->instance->applier)->applied_index);
    reply_array(call->reply, 0);
}

const struct command server_commands[] = {
    {
        .name = "time",
        .arity = 1,
        .flags = COMMAND_SCRIPT,
        .summary = "Get the time, in seconds and microseconds.",
        .run = run_script_time,
        .run_local = run_time,
    },
    {
        .name = "role",
        .arity = 1,
        .summary = "Get the role that clients should see, and this node's applied index.",
        .run_local = run_role,
    },
    {0},
};
