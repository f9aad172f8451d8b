#include "node/keyspace/slabs.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "proto/base/memory.h"
#include "zset/heap.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(memory, size) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(memory, size) (void)0
#endif

enum {
    SIZE_STEP = 8,
    SLAB_BYTES_PER_SLOT = 1, /* of its own, on average */
};

/* Slabs that were all large would leave malloc with the ends of its gaps, where none of them fits:
 * a sixth as much again, if log entries come and go between them. The small ones fill those. */
static const unsigned slot_counts[] = {64, 32, 64, 16, 64, 32, 64, 8};

/* The slots follow. */
struct slab {
    LIST_ENTRY(slab) in_list;
    struct slabs *owner;
    uint64_t all, free; /* a bit for each slot */
};

struct slabs {
    pthread_mutex_t lock;
    LIST_HEAD(slab_list, slab) with_room[SLAB_MAX_SIZE / SIZE_STEP + 1]; /* by size */
    size_t slab_count;
    atomic_size_t free_bytes; /* written under the lock */
    bool is_destroyed;
};

static void count_free(struct slabs *slabs, ptrdiff_t slots, size_t slot_size)
{
    size_t bytes = slabs_free_bytes(slabs) + (size_t)slots * slot_size;
    atomic_store_explicit(&slabs->free_bytes, bytes, memory_order_relaxed);
}

static struct slab *add_slab(struct slabs *slabs, size_t slot_size)
{
    unsigned count = slot_counts[slabs->slab_count % COUNT_OF(slot_counts)];
    struct slab *slab = must_malloc(sizeof *slab + count * slot_size);
    *slab = (struct slab){.owner = slabs, .all = low_bits(count), .free = low_bits(count)};
    ASAN_POISON_MEMORY_REGION(slab + 1, count * slot_size);
    LIST_INSERT_HEAD(&slabs->with_room[slot_size / SIZE_STEP], slab, in_list);
    slabs->slab_count++;
    count_free(slabs, count, slot_size);
    return slab;
}

static void drop_slab(struct slabs *slabs, struct slab *slab, size_t slot_size)
{
    LIST_REMOVE(slab, in_list);
    slabs->slab_count--;
    count_free(slabs, -__builtin_popcountll(slab->all), slot_size);
    free(slab);
}

static void unlock(struct slabs *slabs)
{
    bool is_over = slabs->is_destroyed && slabs->slab_count == 0;
    pthread_mutex_unlock(&slabs->lock);
    if (is_over) {
        pthread_mutex_destroy(&slabs->lock);
        free(slabs);
    }
}

struct slabs *slabs_create(void)
{
    struct slabs *slabs = must_calloc(1, sizeof *slabs);
    pthread_mutex_init(&slabs->lock, NULL);
    return slabs;
}

void slabs_destroy(struct slabs *slabs)
{
    pthread_mutex_lock(&slabs->lock);
    slabs->is_destroyed = true;
    for (size_t i = 0; i < COUNT_OF(slabs->with_room); i++) {
        for (struct slab *next, *slab = LIST_FIRST(&slabs->with_room[i]); slab; slab = next) {
            next = LIST_NEXT(slab, in_list);
            if (slab->free == slab->all)
                drop_slab(slabs, slab, i * SIZE_STEP);
        }
    }
    unlock(slabs);
}

void *slabs_take(struct slabs *slabs, size_t size, unsigned *slot)
{
    *slot = 0;
    if (size > SLAB_MAX_SIZE)
        return must_malloc(size);
    size_t slot_size = roundup(size, SIZE_STEP);
    pthread_mutex_lock(&slabs->lock);
    struct slab *slab = LIST_FIRST(&slabs->with_room[slot_size / SIZE_STEP]);
    if (slab == NULL)
        slab = add_slab(slabs, slot_size);
    *slot = lowest_bit(slab->free);
    slab->free &= slab->free - 1;
    count_free(slabs, -1, slot_size);
    if (slab->free == 0)
        LIST_REMOVE(slab, in_list);
    pthread_mutex_unlock(&slabs->lock);

    char *memory = (char *)(slab + 1) + *slot * slot_size;
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memory;
}

/* The last slab with room stays, so that one key that comes and goes costs no malloc. */
void slabs_give(void *memory, size_t size, unsigned slot)
{
    if (size > SLAB_MAX_SIZE) {
        free(memory);
        return;
    }
    size_t slot_size = roundup(size, SIZE_STEP);
    ASAN_POISON_MEMORY_REGION(memory, slot_size);
    struct slab *slab = (struct slab *)((char *)memory - slot * slot_size) - 1;
    struct slabs *slabs = slab->owner;
    struct slab_list *list = &slabs->with_room[slot_size / SIZE_STEP];
    pthread_mutex_lock(&slabs->lock);
    if (slab->free == 0)
        LIST_INSERT_HEAD(list, slab, in_list);
    slab->free |= UINT64_C(1) << slot;
    count_free(slabs, 1, slot_size);
    if (slab->free == slab->all &&
        (slabs->is_destroyed || LIST_FIRST(list) != slab || LIST_NEXT(slab, in_list) != NULL))
        drop_slab(slabs, slab, slot_size);
    unlock(slabs);
}

size_t slabs_free_bytes(const struct slabs *slabs)
{
    return atomic_load_explicit(&slabs->free_bytes, memory_order_relaxed);
}

size_t slabs_cost(size_t size)
{
    if (size > SLAB_MAX_SIZE)
        return heap_cost(size);
    return roundup(size, SIZE_STEP) + SLAB_BYTES_PER_SLOT;
}
