/* TIME and ROLE. */
#include "node/clients/connection.h"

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
