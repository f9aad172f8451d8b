/* The settings that new sorted sets get by the prefix of their names. A definition is an empty
 * board in a hidden database, which no flush touches. */
#pragma once

#include "node/keyspace/keyspace.h"

enum {
    DEFINITION_MAX_PREFIX = 128 /* bytes */
};

/* It replaces any that the prefix has. Keys that exist keep their settings. */
void definition_put(struct database *database, struct slice prefix, struct board board);

/* Returns false if the prefix has none. */
bool definition_remove(struct database *database, struct slice prefix);

/* That of the longest prefix of `name`, or all zeros. It lasts until that definition changes. */
struct board definition_for(const struct database *database, struct slice name);

/* In an order that differs between replicas. It must change nothing. */
typedef void definition_visitor(void *argument, struct slice prefix, struct board board);
void definitions_visit(const struct database *database, definition_visitor *visit, void *argument);
