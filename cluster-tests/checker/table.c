#include "cluster-tests/checker/table.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "proto/base/memory.h"

enum {
    FIRST_CAPACITY = 64,
    SMALLEST_CHUNK = 4096,
    LARGEST_CHUNK = 1 << 20,
};

struct table_slot {
    char *record;
    uint32_t hash;
    uint32_t key_size;
};

struct table_chunk {
    struct table_chunk *previous;
    size_t room;
    char bytes[];
};

static void charge(struct table *table, size_t size)
{
    table->charged_bytes += size;
    table->budget->used_bytes += size;
}

void *table_allocate(struct table *table, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    if (table->chunk == NULL || table->chunk->room < size) {
        size_t grown = SMALLEST_CHUNK + (table->charged_bytes & ~(size_t)7);
        size_t room = size + (grown < LARGEST_CHUNK ? grown : LARGEST_CHUNK);
        struct table_chunk *chunk = must_calloc(1, sizeof *chunk + room);
        chunk->previous = table->chunk;
        chunk->room = room;
        table->chunk = chunk;
        charge(table, room);
    }
    table->chunk->room -= size;
    return table->chunk->bytes + table->chunk->room;
}

static void grow(struct table *table)
{
    size_t capacity = table->capacity > 0 ? 2 * table->capacity : FIRST_CAPACITY;
    struct table_slot *slots = must_calloc(capacity, sizeof *slots);
    for (size_t i = 0; i < table->capacity; i++) {
        if (table->slots[i].record == NULL)
            continue;
        size_t at = table->slots[i].hash & (capacity - 1);
        while (slots[at].record != NULL)
            at = (at + 1) & (capacity - 1);
        slots[at] = table->slots[i];
    }
    charge(table, (capacity - table->capacity) * sizeof *slots);
    free(table->slots);
    table->slots = slots;
    table->capacity = capacity;
}

void *table_intern(struct table *table, const void *key, size_t key_size)
{
    if (4 * table->count >= 3 * table->capacity)
        grow(table);
    uint32_t hash = (uint32_t)XXH3_64bits(key, key_size);
    size_t at = hash & (table->capacity - 1);
    for (; table->slots[at].record != NULL; at = (at + 1) & (table->capacity - 1)) {
        const struct table_slot *slot = &table->slots[at];
        if (slot->hash == hash && slot->key_size == key_size &&
            memcmp(slot->record + table->payload_size, key, key_size) == 0)
            return slot->record;
    }
    char *record = table_allocate(table, table->payload_size + key_size);
    memcpy(record + table->payload_size, key, key_size);
    table->slots[at] = (struct table_slot){record, hash, (uint32_t)key_size};
    table->count++;
    return record;
}

void table_release(struct table *table)
{
    while (table->chunk != NULL) {
        struct table_chunk *previous = table->chunk->previous;
        free(table->chunk);
        table->chunk = previous;
    }
    free(table->slots);
    table->budget->used_bytes -= table->charged_bytes;
    *table = (struct table){.budget = table->budget, .payload_size = table->payload_size};
}
