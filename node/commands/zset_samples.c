#include "node/commands/families.h"

const struct command zset_sample_commands[] = {
    {0},
};
