/* The names are fixed and few, so an unseeded, sparse, open-addressed table finds one in about one
 * probe. */
#include "node/commands/table.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SLOT_COUNT = 2048,
    MAX_LISTED = 512,
    MAX_CONTAINERS = 32,
    NAME_MAX_SIZE = 48,
};

static const char *in_upper_case(const char *name, char out[NAME_MAX_SIZE])
{
    size_t size = strnlen(name, NAME_MAX_SIZE - 1);
    for (size_t i = 0; i < size; i++)
        out[i] = (char)toupper(name[i]);
    out[size] = '\0';
    return out;
}

/* Lists the subcommands of the container that the row belongs to. */
static void run_help(struct call *call)
{
    const struct command_table *table = call->context->commands;
    const struct command *container =
        command_table_find(table, slice_of(call->command->name))->container;
    size_t prefix = strlen(container->name);
    char name[NAME_MAX_SIZE];
    char line[256];

    reply_array(call->reply, 1 + 2 * command_table_count(table, container));
    (void)snprintf(line, sizeof line, "%s <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
                   in_upper_case(container->name, name));
    reply_status(call->reply, line);
    for (const struct command_listing *each = command_table_list(table); each->command != NULL;
         each++) {
        if (each->container != container)
            continue;
        reply_status(call->reply, in_upper_case(each->command->name + prefix + 1, name));
        (void)snprintf(line, sizeof line, "    %s", each->command->summary);
        reply_status(call->reply, line);
    }
}

struct help_row {
    struct command command;
    char name[NAME_MAX_SIZE];
};

struct command_table {
    const struct command *by_name[SLOT_COUNT];
    bool is_subcommand[SLOT_COUNT];
    const struct command *by_code[CODE_LIMIT];
    struct command_listing listed[MAX_LISTED + 1];
    size_t listed_count;
    struct help_row help_rows[MAX_CONTAINERS];
    size_t help_row_count;
};

/* Whether `given` is `name` in any case. A NUL in `given` matches nothing. */
static bool is_named(const char *name, struct slice given)
{
    for (size_t i = 0; i < given.size; i++) {
        char letter = given.data[i];
        if (letter >= 'A' && letter <= 'Z')
            letter += 'a' - 'A';
        if (name[i] != letter || letter == '\0')
            return false;
    }
    return name[given.size] == '\0';
}

/* The slot that holds this name, or the free one where it would go. */
static size_t slot_for(const struct command_table *table, struct slice name)
{
    size_t hash = 0;
    for (size_t i = 0; i < name.size && i < NAME_MAX_SIZE; i++)
        hash = hash * 31 + ((uint8_t)name.data[i] | 0x20);
    size_t slot = hash % SLOT_COUNT;
    while (table->by_name[slot] != NULL && !is_named(table->by_name[slot]->name, name))
        slot = (slot + 1) % SLOT_COUNT;
    return slot;
}

static bool is_public(const struct command *command)
{
    return command != NULL && (command->flags & COMMAND_INTERNAL) == 0;
}

static bool is_out_of_scope(const struct command *command)
{
    return command->run == NULL && command->run_local == NULL &&
           (command->flags & COMMAND_CONTAINER) == 0;
}

static void add_row(struct command_table *table, const struct command *command,
                    const struct command_family *family)
{
    size_t slot = slot_for(table, slice_of(command->name));
    assert(table->by_name[slot] == NULL);
    table->by_name[slot] = command;
    table->is_subcommand[slot] = strchr(command->name, '|') != NULL;

    assert((command->code != 0) == ((command->flags & COMMAND_WRITE) != 0));
    if (command->code != 0) {
        assert(command->parse_local == NULL && command->run_local == NULL);
        assert(command->code < CODE_LIMIT && table->by_code[command->code] == NULL);
        table->by_code[command->code] = command;
    }
    if (is_public(command) && !is_out_of_scope(command)) {
        assert(table->listed_count < MAX_LISTED);
        table->listed[table->listed_count++] = (struct command_listing){command, family, NULL};
    }
}

static void add_help_row(struct command_table *table, const struct command_listing *container)
{
    assert(table->help_row_count < MAX_CONTAINERS);
    struct help_row *row = &table->help_rows[table->help_row_count++];
    (void)snprintf(row->name, sizeof row->name, "%s|help", container->command->name);
    row->command = (struct command){.name = row->name,
                                    .arity = 2,
                                    .since = container->command->since,
                                    .summary = "Print this help.",
                                    .run = run_help};
    add_row(table, &row->command, container->family);
}

/* The rows that this adds are visited too. */
static void link_containers(struct command_table *table)
{
    for (struct command_listing *each = table->listed; each->command != NULL; each++) {
        const char *name = each->command->name;
        if ((each->command->flags & COMMAND_CONTAINER) != 0)
            add_help_row(table, each);
        size_t prefix = strcspn(name, "|");
        if (name[prefix] != '\0')
            each->container = table->by_name[slot_for(table, (struct slice){name, prefix})];
    }
}

struct command_table *command_table_create(const struct command_family *families)
{
    struct command_table *table = must_calloc(1, sizeof *table);
    for (const struct command_family *family = families; family->rows != NULL; family++) {
        for (const struct command *row = family->rows; row->name != NULL; row++)
            add_row(table, row, family);
    }
    link_containers(table);
    return table;
}

static void refuse_unknown(const struct slice *argv, size_t argc, struct error *error)
{
    char quoted[QUOTE_MAX_SIZE + sizeof "'' "] = "";
    int used = 0;
    for (size_t i = 1; i < argc && used < QUOTE_MAX_SIZE; i++) {
        int room = QUOTE_MAX_SIZE - used;
        int size = quoted_size(argv[i]) < room ? quoted_size(argv[i]) : room;
        used +=
            snprintf(quoted + used, sizeof quoted - (size_t)used, "'%.*s' ", size, argv[i].data);
    }
    error_set(error, 0, "ERR unknown command '%.*s'%s%s", quoted_size(argv[0]), argv[0].data,
              argc > 1 ? ", with args beginning with: " : "", quoted);
}

/* Returns false if the call's version has no such row for clients. */
static bool select_by_name(struct call *call, struct slice name, bool is_subcommand)
{
    const struct command_table *table = call->context->commands;
    size_t slot = slot_for(table, name);
    const struct command *command = table->by_name[slot];
    if (!is_public(command) || table->is_subcommand[slot] != is_subcommand ||
        !call_allows(call, command->name, command->since))
        return false;
    call->command = command;
    return true;
}

static bool select_subcommand(struct call *call, struct error *error)
{
    struct slice word = call->argv[1];
    char name[NAME_MAX_SIZE];
    size_t prefix = (size_t)snprintf(name, sizeof name, "%s|", call->command->name);
    if (word.size <= sizeof name - prefix) {
        memcpy(name + prefix, word.data, word.size);
        if (select_by_name(call, (struct slice){name, prefix + word.size}, true))
            return true;
    }
    return error_set(error, 0, "ERR unknown subcommand '%.*s'. Try %s HELP.", quoted_size(word),
                     word.data, in_upper_case(call->command->name, name));
}

bool call_select(struct call *call, struct error *error)
{
    if (!select_by_name(call, call->argv[0], false)) {
        refuse_unknown(call->argv, call->argc, error);
        return false;
    }
    if (is_out_of_scope(call->command))
        return error_set(error, 0, "ERR %s", call->command->summary);
    return (call->command->flags & COMMAND_CONTAINER) == 0 || call->argc == 1 ||
           select_subcommand(call, error);
}

bool call_resolve(struct call *call, struct error *error)
{
    return call_select(call, error) &&
           (command_accepts_count(call->command, call->argc) || refuse_count(call->command, error));
}

bool call_unwrap(const struct call *call, struct call *inner, struct error *error)
{
    size_t at = call->command->keys.wrapped_at(call);
    *inner = (struct call){.context = call->context, .database = call->database};
    if (at >= call->argc) {
        refuse_count(call->command, error);
        return false;
    }
    inner->argv = call->argv + at;
    inner->argc = call->argc - at;
    return call_select(inner, error);
}

const struct command_listing *command_table_list(const struct command_table *table)
{
    return table->listed;
}

size_t command_table_count(const struct command_table *table, const struct command *container)
{
    size_t count = 0;
    for (size_t i = 0; i < table->listed_count; i++)
        count += table->listed[i].container == container;
    return count;
}

const struct command_listing *command_table_find(const struct command_table *table,
                                                 struct slice name)
{
    const struct command *command = table->by_name[slot_for(table, name)];
    for (size_t i = 0; command != NULL && i < table->listed_count; i++) {
        if (table->listed[i].command == command)
            return &table->listed[i];
    }
    return NULL;
}

const struct command *command_table_by_code(const struct command_table *table, uint64_t code)
{
    return code < CODE_LIMIT ? table->by_code[code] : NULL;
}
