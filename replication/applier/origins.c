#include "replication/applier/origins.h"

#include <stdlib.h>

#include "proto/base/memory.h"

static Wire__Origin *find(const struct origins *origins, uint64_t id)
{
    for (size_t i = 0; i < origins->count; i++) {
        if (origins->items[i]->id == id)
            return origins->items[i];
    }
    return NULL;
}

static Wire__Origin *add(struct origins *origins, uint64_t id)
{
    Wire__Origin *origin = must_malloc(sizeof *origin);
    wire__origin__init(origin);
    origin->id = id;
    origins->items = must_realloc(origins->items, (origins->count + 1) * sizeof(Wire__Origin *));
    origins->items[origins->count++] = origin;
    return origin;
}

bool origins_admit(struct origins *origins, const Wire__Proposal *proposal)
{
    Wire__Origin *origin = find(origins, proposal->origin);
    if (origin == NULL)
        origin = add(origins, proposal->origin);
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

uint64_t origins_settled(const struct origins *origins, uint64_t id, uint64_t incarnation)
{
    const Wire__Origin *origin = find(origins, id);
    return origin != NULL && origin->incarnation == incarnation ? origin->sequence : 0;
}

void origins_load(struct origins *origins, const Wire__SnapshotHeader *header)
{
    origins_release(origins);
    for (size_t i = 0; i < header->n_origins; i++) {
        Wire__Origin *origin = add(origins, header->origins[i]->id);
        origin->incarnation = header->origins[i]->incarnation;
        origin->sequence = header->origins[i]->sequence;
    }
}

void origins_release(struct origins *origins)
{
    for (size_t i = 0; i < origins->count; i++)
        free(origins->items[i]);
    free(origins->items);
    *origins = (struct origins){0};
}
