#include "proto/base/memory.h"

#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    MAPPED_SIZE = 1 << 20,
    KEPT_TOP_SIZE = 16 << 20,
    MIN_IDLE_PIECE_SIZE = 256 << 10,
    MAX_IDLE_PIECES = 2048,
};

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
 * have been freed on another thread, that call would be the loop's.
 *
 * Left to itself it also comes to keep buffers of up to 32 MB in the heap, where those that grow
 * leave as much again behind in resident gaps. */
void memory_tune(void)
{
    mallopt(M_MXFAST, 0);
    mallopt(M_MMAP_THRESHOLD, MAPPED_SIZE);
    mallopt(M_TRIM_THRESHOLD, KEPT_TOP_SIZE);
}

/* malloc_trim holds the allocator's lock while the kernel takes pages back, which stops the loop
 * for 90 ms a gigabyte. So large free runs are allocated again, and emptied without the lock. */
struct idle_piece {
    struct idle_piece *next;
    size_t size;
};

struct idle_piece *memory_claim_idle(size_t bytes)
{
    size_t size = MAX(bytes / MAX_IDLE_PIECES, MIN_IDLE_PIECE_SIZE);
    struct idle_piece *pieces = NULL;
    for (size_t claimed = 0; claimed < bytes; claimed += size) {
        struct idle_piece *piece = malloc(size);
        if (piece == NULL)
            break;
        *piece = (struct idle_piece){pieces, size};
        pieces = piece;
    }
    return pieces;
}

void memory_give_back(struct idle_piece *pieces)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    while (pieces != NULL) {
        struct idle_piece piece = *pieces;
        size_t head = page - (uintptr_t)pieces % page;
        madvise((char *)pieces + head, (piece.size - head) / page * page, MADV_DONTNEED);
        free(pieces);
        pieces = piece.next;
    }
    malloc_trim(0);
}
