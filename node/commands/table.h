/* Finds commands, by the words of a client or by the code in the log. */
#pragma once

#include "node/commands/command.h"

struct command_table *command_table_create(void);
void command_table_destroy(struct command_table *table);

/* The command or subcommand that these words ask for, in any case. If there is none, or the number
 * of words is wrong for it, returns NULL with the reply in `error`. */
const struct command *command_table_resolve(const struct command_table *table,
                                            const struct slice *argv, size_t argc,
                                            struct error *error);

/* Returns NULL if no write has this code. */
const struct command *command_table_by_code(const struct command_table *table, uint64_t code);
