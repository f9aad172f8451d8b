#include "node/keyspace/definitions.h"

#include <sys/param.h>

/* The number of the database, and then the prefix. */
struct definition_name {
    char bytes[1 + DEFINITION_MAX_PREFIX];
    size_t size;
};

static struct database *definitions_of(const struct database *database)
{
    return &database->keyspace->databases[DEFINITIONS_DATABASE];
}

static struct definition_name name_of(const struct database *database, struct slice prefix)
{
    struct definition_name name = {{(char)database->number},
                                   1 + MIN(prefix.size, DEFINITION_MAX_PREFIX)};
    copy_bytes(name.bytes + 1, prefix.data, name.size - 1);
    return name;
}

bool definition_remove(struct database *database, struct slice prefix)
{
    struct definition_name name = name_of(database, prefix);
    struct key *key =
        database_find(definitions_of(database), (struct slice){name.bytes, name.size});
    if (key == NULL || prefix.size > DEFINITION_MAX_PREFIX)
        return false;
    database_remove(definitions_of(database), key);
    return true;
}

void definition_put(struct database *database, struct slice prefix, struct board board)
{
    struct definition_name name = name_of(database, prefix);
    definition_remove(database, prefix);
    database_add_with(definitions_of(database), (struct slice){name.bytes, name.size},
                      KEY_SORTED_SET, board);
}

struct board definition_for(const struct database *database, struct slice name)
{
    const struct database *definitions = definitions_of(database);
    if (definitions->keys.size == 0 || database->number >= DATABASE_COUNT)
        return (struct board){0};
    for (struct definition_name tried = name_of(database, name); tried.size > 0; tried.size--) {
        keyspace_spend(database->keyspace, 3);
        const struct key *found =
            database_find_stored(definitions, (struct slice){tried.bytes, tried.size});
        if (found != NULL)
            return key_board(found);
    }
    return (struct board){0};
}

struct visit {
    const struct database *database;
    definition_visitor *visit;
    void *argument;
};

static void visit_key(void *argument, const struct key *key)
{
    const struct visit *visit = argument;
    struct slice name = key_name(key);
    keyspace_spend_on(visit->database->keyspace, 1, 0);
    if (name.data[0] == (char)visit->database->number)
        visit->visit(visit->argument, (struct slice){name.data + 1, name.size - 1}, key_board(key));
}

void definitions_visit(const struct database *database, definition_visitor *visit, void *argument)
{
    database_scan(definitions_of(database), 0, SIZE_MAX, visit_key,
                  &(struct visit){database, visit, argument});
}
