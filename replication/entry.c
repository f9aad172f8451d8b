#include "replication/entry.h"

#include <assert.h>
#include <stdlib.h>

#include "proto/base/memory.h"

struct entry *entry_create(struct log_position position, enum entry_kind kind, size_t size)
{
    assert(size <= ENTRY_MAX_SIZE);
    struct entry *entry = must_malloc(sizeof *entry + size);
    entry->index = position.index;
    entry->term = position.term;
    entry->kind = kind;
    entry->size = (uint32_t)size;
    atomic_init(&entry->references, 1);
    return entry;
}

struct entry *entry_copy_of(struct log_position position, enum entry_kind kind, struct slice data)
{
    struct entry *entry = entry_create(position, kind, data.size);
    if (data.size > 0)
        memcpy(entry->data, data.data, data.size);
    return entry;
}

struct entry *entry_retain(struct entry *entry)
{
    atomic_fetch_add_explicit(&entry->references, 1, memory_order_relaxed);
    return entry;
}

void entry_release(struct entry *entry)
{
    if (atomic_fetch_sub_explicit(&entry->references, 1, memory_order_acq_rel) == 1)
        free(entry);
}

void entry_list_add(struct entry_list *list, struct entry *entry)
{
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 4;
        list->items = must_realloc(list->items, list->capacity * sizeof(struct entry *));
    }
    list->items[list->count++] = entry;
}

void entry_list_truncate(struct entry_list *list, size_t count)
{
    while (list->count > count)
        entry_release(list->items[--list->count]);
}

void entry_list_release(struct entry_list *list)
{
    entry_list_truncate(list, 0);
    free(list->items);
    *list = (struct entry_list){0};
}
