#include "node/commands/families.h"

const struct command waiter_commands[] = {
    {0},
};
