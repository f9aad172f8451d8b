#include "node/tests/hostile/gauge.h"

#include <malloc.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

enum {
    /* A block takes about a nanosecond, and so does each of these many bytes. */
    BYTES_MOVED = 32,
    BYTES_HASHED = 16,

    ALLOCATOR_BLOCKS = 15,
};

struct gauge gauge;

/* NOLINTBEGIN(readability-*): the compiler and glibc have named these */

void __sanitizer_cov_trace_pc(void)
{
    gauge.blocks++;
}

static int64_t taken_by(void *memory)
{
    return memory != NULL ? (int64_t)(malloc_usable_size(memory) + sizeof(size_t)) : 0;
}

static void note_bytes(int64_t change)
{
    gauge.blocks += ALLOCATOR_BLOCKS;
    gauge.bytes += change;
    gauge.peak_bytes = MAX(gauge.peak_bytes, gauge.bytes);
    if (gauge.watch != NULL)
        gauge.watch();
}

static void *noted(void *memory)
{
    note_bytes(taken_by(memory));
    return memory;
}

/* These replace glibc's own, so they also see what it allocates itself, as in qsort(). */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void *__libc_realloc(void *old, size_t size);
void __libc_free(void *memory);

void *malloc(size_t size)
{
    return noted(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    gauge.blocks += count * size / BYTES_MOVED;
    return noted(__libc_calloc(count, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return noted(__libc_memalign(alignment, size));
}

void *realloc(void *old, size_t size)
{
    gauge.bytes -= taken_by(old);
    return noted(__libc_realloc(old, size));
}

void free(void *memory)
{
    note_bytes(-taken_by(memory));
    __libc_free(memory);
}

/* NOLINTEND(readability-*) */

WRAP(void *, memcpy, void *to, const void *from, size_t size)
{
    gauge.blocks += size / BYTES_MOVED;
    return __real_memcpy(to, from, size);
}

WRAP(void *, memmove, void *to, const void *from, size_t size)
{
    gauge.blocks += size / BYTES_MOVED;
    return __real_memmove(to, from, size);
}

WRAP(void *, memset, void *to, int byte, size_t size)
{
    gauge.blocks += size / BYTES_MOVED;
    return __real_memset(to, byte, size);
}

/* As if the texts differed only at their ends, which is how the long ones are made. */
WRAP(int, memcmp, const void *a, const void *b, size_t size)
{
    gauge.blocks += size / BYTES_MOVED;
    return __real_memcmp(a, b, size);
}

/* Files that inline the hash have their blocks counted instead. */
WRAP(XXH64_hash_t, XXH3_64bits, const void *text, size_t size)
{
    gauge.blocks += size / BYTES_HASHED;
    return __real_XXH3_64bits(text, size);
}

WRAP(XXH64_hash_t, XXH3_64bits_withSeed, const void *text, size_t size, XXH64_hash_t seed)
{
    gauge.blocks += size / BYTES_HASHED;
    return __real_XXH3_64bits_withSeed(text, size, seed);
}
