#include "node/commands/families.h"

const struct command transaction_commands[] = {
    {0},
};
