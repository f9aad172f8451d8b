/* Linked into the sanitized rankd only. Unlike glibc's allocator, that of GCC 12's ASan does not
 * take its locks across fork(), so a snapshot's child could inherit one that another thread holds,
 * and wait for ever. These wrappers keep fork() and allocation apart. */
#include <pthread.h>
#include <stdlib.h>

/* The loader allocates before ASan has started. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))

void *asan_malloc(size_t size) __asm__("__interceptor_malloc");
void *asan_calloc(size_t count, size_t size) __asm__("__interceptor_calloc");
void *asan_realloc(void *memory, size_t size) __asm__("__interceptor_realloc");
void asan_free(void *memory) __asm__("__interceptor_free");

static pthread_rwlock_t forking = PTHREAD_RWLOCK_INITIALIZER;

UNCHECKED static void *unlocked(void *memory)
{
    pthread_rwlock_unlock(&forking);
    return memory;
}

UNCHECKED void *malloc(size_t size)
{
    pthread_rwlock_rdlock(&forking);
    return unlocked(asan_malloc(size));
}

UNCHECKED void *calloc(size_t nmemb, size_t size)
{
    pthread_rwlock_rdlock(&forking);
    return unlocked(asan_calloc(nmemb, size));
}

UNCHECKED void *realloc(void *ptr, size_t size)
{
    pthread_rwlock_rdlock(&forking);
    return unlocked(asan_realloc(ptr, size));
}

UNCHECKED void free(void *ptr)
{
    pthread_rwlock_rdlock(&forking);
    asan_free(ptr);
    unlocked(NULL);
}

static void before_fork(void)
{
    pthread_rwlock_wrlock(&forking);
}

static void in_parent(void)
{
    unlocked(NULL);
}

static void in_child(void)
{
    pthread_rwlock_init(&forking, NULL);
}

__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}
