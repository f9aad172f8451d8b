#include "node/commands/families.h"

const struct command client_commands[] = {
    {0},
};
