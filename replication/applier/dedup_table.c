#include "replication/applier/dedup_table.h"

#include <stdlib.h>

#include "proto/base/memory.h"

static Wire__DedupEntry *find(const struct dedup_table *dedup, uint64_t id)
{
    for (size_t i = 0; i < dedup->count; i++) {
        if (dedup->items[i]->id == id)
            return dedup->items[i];
    }
    return NULL;
}

static Wire__DedupEntry *add(struct dedup_table *dedup, uint64_t id)
{
    Wire__DedupEntry *origin = must_malloc(sizeof *origin);
    wire__dedup_entry__init(origin);
    origin->id = id;
    dedup->items = must_realloc(dedup->items, (dedup->count + 1) * sizeof(Wire__DedupEntry *));
    dedup->items[dedup->count++] = origin;
    return origin;
}

bool dedup_table_admit(struct dedup_table *dedup, const Wire__Proposal *proposal)
{
    Wire__DedupEntry *origin = find(dedup, proposal->origin);
    if (origin == NULL)
        origin = add(dedup, proposal->origin);
    if (proposal->incarnation < origin->incarnation)
        return false;
    if (proposal->incarnation > origin->incarnation) {
        origin->incarnation = proposal->incarnation;
        origin->sequence = 0;
    }
    /* This also fences the gap: what the origin has given up can never be applied after this. */
    if (proposal->lowest_open > origin->sequence + 1)
        origin->sequence = proposal->lowest_open - 1;
    if (proposal->sequence != origin->sequence + 1)
        return false;
    origin->sequence++;
    return true;
}

uint64_t dedup_table_settled(const struct dedup_table *dedup, uint64_t id, uint64_t incarnation)
{
    const Wire__DedupEntry *origin = find(dedup, id);
    return origin != NULL && origin->incarnation == incarnation ? origin->sequence : 0;
}

void dedup_table_load(struct dedup_table *dedup, const Wire__SnapshotHeader *header)
{
    dedup_table_release(dedup);
    for (size_t i = 0; i < header->n_dedup_table; i++) {
        Wire__DedupEntry *origin = add(dedup, header->dedup_table[i]->id);
        origin->incarnation = header->dedup_table[i]->incarnation;
        origin->sequence = header->dedup_table[i]->sequence;
    }
}

void dedup_table_release(struct dedup_table *dedup)
{
    for (size_t i = 0; i < dedup->count; i++)
        free(dedup->items[i]);
    free(dedup->items);
    *dedup = (struct dedup_table){0};
}
