/* Finds commands, by the words of a client or by the code in the log.
 *
 * A container with no "NAME|help" row is given one, which prints its rows' summaries. A row with no
 * handler that is not a container is out of scope: its summary is the error that it gets. */
#pragma once

#include "node/commands/command.h"

/* A row that clients can use. */
struct command_listing {
    const struct command *command;
    const struct command *family;    /* the array that it came from */
    const struct command *container; /* NULL unless it is a subcommand */
};

struct command_table *command_table_create(void);
void command_table_destroy(struct command_table *table);

/* The command or subcommand that these words ask for, in any case. If there is none, or the number
 * of words is wrong for it, returns NULL with the reply in `error`. */
const struct command *command_table_resolve(const struct command_table *table,
                                            const struct slice *argv, size_t argc,
                                            struct error *error);

/* The same, whatever the number of words. */
const struct command *command_table_select(const struct command_table *table,
                                           const struct slice *argv, size_t argc,
                                           struct error *error);

/* Every listing, and then one with no command. */
const struct command_listing *command_table_list(const struct command_table *table);

/* How many listings have this container, which may be NULL. */
size_t command_table_count(const struct command_table *table, const struct command *container);

/* By a row's full name, such as "config|get", in any case. Returns NULL if it is not listed. */
const struct command_listing *command_table_find(const struct command_table *table,
                                                 struct slice name);

/* Returns NULL if no write has this code. */
const struct command *command_table_by_code(const struct command_table *table, uint64_t code);
