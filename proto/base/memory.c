#include "proto/base/memory.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *memory, size_t size)
{
    if (memory == NULL) {
        (void)fprintf(stderr, "rankd: out of memory while allocating %zu bytes\n", size);
        abort();
    }
    return memory;
}

/* An allocator may answer a request for nothing with NULL. */
static size_t at_least_one(size_t size)
{
    return size > 0 ? size : 1;
}

void *must_malloc(size_t size)
{
    return checked(malloc(at_least_one(size)), size);
}

void *must_calloc(size_t count, size_t size)
{
    return checked(calloc(at_least_one(count), at_least_one(size)), count * size);
}

void *must_realloc(void *old, size_t size)
{
    return checked(realloc(old, at_least_one(size)), size);
}

char *must_strdup(const char *text)
{
    return checked(strdup(text), strlen(text) + 1);
}

/* glibc leaves small chunks in fast bins, and merges all of them in some later call. After millions
 * have been freed on another thread, that call would be the loop's. */
void memory_tune(void)
{
    mallopt(M_MXFAST, 0);
}

void memory_trim(void)
{
    malloc_trim(0);
}
