#include "node/commands/families.h"

const struct command config_commands[] = {
    {0},
};
