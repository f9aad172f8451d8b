/* The names are fixed and few, so an unseeded, sparse, open-addressed table finds one in about one
 * probe. */
#include "node/commands/table.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "node/commands/families.h"

enum {
    SLOT_COUNT = 1024,
    NAME_MAX_SIZE = 48,
};

struct command_table {
    const struct command *by_name[SLOT_COUNT];
    const struct command *by_code[CODE_LIMIT];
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

static void add_family(struct command_table *table, const struct command *rows)
{
    for (const struct command *command = rows; command->name != NULL; command++) {
        size_t slot = slot_for(table, slice_of(command->name));
        assert(table->by_name[slot] == NULL);
        table->by_name[slot] = command;

        assert((command->code != 0) == ((command->flags & COMMAND_WRITE) != 0));
        if (command->code != 0) {
            assert(command->code < CODE_LIMIT && table->by_code[command->code] == NULL);
            table->by_code[command->code] = command;
        }
    }
}

struct command_table *command_table_create(void)
{
    struct command_table *table = must_calloc(1, sizeof *table);
#define ADD_FAMILY(rows) add_family(table, rows);
    COMMAND_FAMILIES(ADD_FAMILY)
    return table;
}

void command_table_destroy(struct command_table *table)
{
    free(table);
}

static bool is_public(const struct command *command)
{
    return command != NULL && (command->flags & COMMAND_INTERNAL) == 0;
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

static const struct command *find_subcommand(const struct command_table *table,
                                             const struct command *container, struct slice word,
                                             struct error *error)
{
    char name[NAME_MAX_SIZE];
    size_t prefix = (size_t)snprintf(name, sizeof name, "%s|", container->name);
    if (word.size <= sizeof name - prefix) {
        memcpy(name + prefix, word.data, word.size);
        size_t slot = slot_for(table, (struct slice){name, prefix + word.size});
        if (is_public(table->by_name[slot]))
            return table->by_name[slot];
    }
    for (size_t i = 0; i < prefix; i++)
        name[i] = (char)toupper(name[i]);
    error_set(error, 0, "ERR unknown subcommand '%.*s'. Try %.*s HELP.", quoted_size(word),
              word.data, (int)prefix - 1, name);
    return NULL;
}

const struct command *command_table_resolve(const struct command_table *table,
                                            const struct slice *argv, size_t argc,
                                            struct error *error)
{
    const struct command *command = table->by_name[slot_for(table, argv[0])];
    if (!is_public(command) || memchr(argv[0].data, '|', argv[0].size) != NULL) {
        refuse_unknown(argv, argc, error);
        return NULL;
    }
    if ((command->flags & COMMAND_CONTAINER) != 0 && argc > 1)
        command = find_subcommand(table, command, argv[1], error);
    if (command != NULL && !command_accepts_count(command, argc)) {
        refuse_count(command, error);
        return NULL;
    }
    return command;
}

const struct command *command_table_by_code(const struct command_table *table, uint64_t code)
{
    return code < CODE_LIMIT ? table->by_code[code] : NULL;
}
