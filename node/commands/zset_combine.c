#include "node/commands/families.h"

const struct command zset_combine_commands[] = {
    {0},
};
