#include "node/commands/families.h"

const struct command server_commands[] = {
    {0},
};
