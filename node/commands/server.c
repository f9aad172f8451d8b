/* TIME and ROLE. */
#include "node/commands/families.h"

static void reply_number_as_text(struct reply *reply, int64_t value)
{
    char text[RESP_NUMBER_ROOM];
    reply_bulk(reply, (struct slice){text, resp_print_integer(text, value)});
}

static void run_time(struct call *call)
{
    int64_t now_ms = call->instance->host->wall_ms(call->instance->host);
    reply_array(call->reply, 2);
    reply_number_as_text(call->reply, now_ms / 1000);
    reply_number_as_text(call->reply, now_ms % 1000 * 1000);
}

/* Clients send writes only to a master, and every node takes them. */
static void run_role(struct call *call)
{
    reply_array(call->reply, 3);
    reply_text(call->reply, "master");
    reply_integer(call->reply, (int64_t)applier_status(call->instance->applier)->applied_index);
    reply_array(call->reply, 0);
}

const struct command server_commands[] = {
    {
        .name = "time",
        .arity = 1,
        .summary = "Get this node's clock, in seconds and microseconds.",
        .run = run_time,
    },
    {
        .name = "role",
        .arity = 1,
        .summary = "Get the role that clients should see, and this node's applied index.",
        .run = run_role,
    },
    {0},
};
