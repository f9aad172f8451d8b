#include "node/commands/families.h"

const struct command zset_pop_commands[] = {
    {0},
};
