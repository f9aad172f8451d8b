/* Allocation that cannot fail. A node that runs out of memory halfway through a log entry has no
 * state to go back to, so it stops, and recovers from its log like after any other crash. */
#pragma once

#include <stddef.h>

void *must_malloc(size_t size) __attribute__((malloc, returns_nonnull));
void *must_calloc(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
void *must_realloc(void *old, size_t size) __attribute__((returns_nonnull));
char *must_strdup(const char *text) __attribute__((malloc, returns_nonnull));

/* Sets the allocator up for a long-lived process. Call it before there are threads. */
void memory_tune(void);

/* These give free pages back to the system, after about `bytes` have been freed. The first is
 * quick, and for the thread that had allocated them. The second may take long, so call it off the
 * loop. */
struct idle_piece *memory_claim_idle(size_t bytes);
void memory_give_back(struct idle_piece *pieces);

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, field) ((type *)((char *)(pointer)-offsetof(type, field)))
