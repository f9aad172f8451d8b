/* Commands on keys of any type. */
#include "node/commands/families.h"

static void run_del(struct call *call)
{
    int64_t removed = 0;
    for (size_t at = 1; at < call->argc; at++) {
        struct key *key = database_find(call->database, call->argv[at]);
        if (key != NULL) {
            database_remove(call->database, key);
            removed++;
        }
    }
    reply_integer(call->reply, removed);
}

static void run_exists(struct call *call)
{
    int64_t found = 0;
    for (size_t at = 1; at < call->argc; at++)
        found += database_find(call->database, call->argv[at]) != NULL;
    reply_integer(call->reply, found);
}

const struct command key_commands[] = {
    {
        .name = "del",
        .arity = -2,
        .flags = COMMAND_WRITE,
        .code = KEY_CODES + 0,
        .keys = {1, -1, 1, 0},
        .summary = "Delete keys.",
        .run = run_del,
    },
    {
        .name = "exists",
        .arity = -2,
        .flags = COMMAND_READ,
        .keys = {1, -1, 1, 0},
        .summary = "Count how many of the keys exist.",
        .run = run_exists,
    },
    {0},
};
