/* A hash table that only grows, and the arena that holds its records. A record is a payload of a
 * fixed size followed by its key. It never moves, so two keys are equal when their records are. */
#pragma once

#include <stdint.h>

#include "cluster-tests/checker/budget.h"

/* Set `budget` and, if records have a payload, its size; the rest starts as zeros. */
struct table {
    struct budget *budget;
    size_t payload_size; /* a multiple of 8 */

    struct table_slot *slots;
    size_t capacity;
    size_t count;
    struct table_chunk *chunk;
    size_t charged_bytes;
};

/* The record with this key. A new one has a payload of zeros. */
void *table_intern(struct table *table, const void *key, size_t key_size);

/* Zeroed memory, aligned to 8, that lives as long as the records. */
void *table_allocate(struct table *table, size_t size) __attribute__((returns_nonnull));

void table_release(struct table *table);
