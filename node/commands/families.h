/* Every family of commands, as an array of rows that ends with an empty one. */
#pragma once

#include "node/commands/command.h"

#define COMMAND_FAMILIES(FAMILY)                                                                   \
    FAMILY(connection_commands)                                                                    \
    FAMILY(info_commands)                                                                          \
    FAMILY(key_commands)                                                                           \
    FAMILY(raft_commands)                                                                          \
    FAMILY(zset_member_commands)                                                                   \
    FAMILY(zset_range_commands)

/* A family with writes owns 32 codes, from its number here. Logs outlive releases, so a code is
 * never changed or reused, and neither is the meaning of the command that has it. */
enum {
    ZSET_MEMBER_CODES = 1,
    KEY_CODES = 33,
    CODE_LIMIT = 1024,
};

#define DECLARE_FAMILY(rows) extern const struct command rows[];
COMMAND_FAMILIES(DECLARE_FAMILY)
