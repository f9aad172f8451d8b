/* Apart, since the engine's private headers and the keyspace each have a `struct key`. */
#include "node/tests/pretend_size.h"

#include "zset/skiplist.h"

void pretend_size(struct zset *set, size_t size)
{
    set->list->size = size;
}
