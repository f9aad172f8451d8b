/* Every family of commands, as an array of rows that ends with an empty one. */
#pragma once

#include "node/commands/command.h"

#define COMMAND_FAMILIES(FAMILY)                                                                   \
    FAMILY(board_commands)                                                                         \
    FAMILY(client_commands)                                                                        \
    FAMILY(config_commands)                                                                        \
    FAMILY(connection_commands)                                                                    \
    FAMILY(expiry_commands)                                                                        \
    FAMILY(hash_commands)                                                                          \
    FAMILY(info_commands)                                                                          \
    FAMILY(introspection_commands)                                                                 \
    FAMILY(key_commands)                                                                           \
    FAMILY(once_commands)                                                                          \
    FAMILY(raft_commands)                                                                          \
    FAMILY(script_commands)                                                                        \
    FAMILY(read_level_commands)                                                                    \
    FAMILY(sentinel_commands)                                                                      \
    FAMILY(server_commands)                                                                        \
    FAMILY(slowlog_commands)                                                                       \
    FAMILY(subscription_commands)                                                                  \
    FAMILY(transaction_commands)                                                                   \
    FAMILY(unsupported_commands)                                                                   \
    FAMILY(waiter_commands)                                                                        \
    FAMILY(zset_combine_commands)                                                                  \
    FAMILY(zset_member_commands)                                                                   \
    FAMILY(zset_pop_commands)                                                                      \
    FAMILY(zset_range_commands)                                                                    \
    FAMILY(zset_sample_commands)

/* A family with writes owns 32 codes, from its number here. Logs outlive releases, so a code is
 * never changed or reused, and neither is the meaning of the command that has it. */
enum {
    ZSET_MEMBER_CODES = 1,
    KEY_CODES = 33,
    EXPIRY_CODES = 65,
    ZSET_RANGE_CODES = 97,
    ZSET_POP_CODES = 129,
    ZSET_COMBINE_CODES = 161,
    HASH_CODES = 193,
    TRANSACTION_CODES = 225,
    WAITER_CODES = 257,
    BOARD_CODES = 289,
    ONCE_CODES = 321,
    SCRIPT_CODES = 353,
    CODE_LIMIT = 1024,
};

#define DECLARE_FAMILY(rows) extern const struct command rows[];
COMMAND_FAMILIES(DECLARE_FAMILY)
