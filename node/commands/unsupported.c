#include "node/commands/families.h"

const struct command unsupported_commands[] = {
    {0},
};
