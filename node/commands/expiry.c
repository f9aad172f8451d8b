#include "node/commands/families.h"

const struct command expiry_commands[] = {
    {0},
};
