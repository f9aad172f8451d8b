#include "node/commands/families.h"

const struct command hash_commands[] = {
    {0},
};
