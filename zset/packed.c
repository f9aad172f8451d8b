#include "zset/packed.h"

#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* The text of a long member's entry. A block expects the pointer at the end. */
struct __attribute__((packed)) reference {
    uint32_t hash;
    struct long_member *member;
};

enum {
    REFERENCE_SIZE_BYTE = BLOCK_MARKED | sizeof(struct reference)
};

/* It needs no seed: members that collide cost a comparison each, and there are few. */
static uint32_t hash_of(const char *member, size_t size)
{
    return (uint32_t)XXH3_64bits(member, size);
}

/* ---- Searching ---- */

/* A word from both ends of a member, where members of one size nearly always differ. */
static inline uint64_t fingerprint(const uint8_t *text, size_t size)
{
    uint64_t head, tail;
    if (size < sizeof head)
        return size == 0 ? 0 : text[0] | text[size / 2] << 8 | text[size - 1] << 16;
    memcpy(&head, text, sizeof head);
    memcpy(&tail, text + size - sizeof tail, sizeof tail);
    return head * 3 + tail;
}

/* `mask` is a constant, which lets a block without long members skip a step for each entry. */
static inline __attribute__((always_inline)) int
find_short(const struct zset_block *block, const char *member, size_t size, unsigned mask)
{
    uint64_t wanted = fingerprint((const uint8_t *)member, size);
    const uint8_t *sizes = block->data, *text = block_text_end(block, 0);
    for (int position = 0, count = block->count; position < count; position++) {
        text -= sizes[position] & mask;
        if (sizes[position] == size && fingerprint(text, size) == wanted &&
            (size == 0 || memcmp(text, member, size) == 0))
            return position;
    }
    return -1;
}

static __attribute__((noinline)) int find_long(const struct zset_block *block, const char *member,
                                               size_t size)
{
    uint32_t wanted = hash_of(member, size);
    const uint8_t *sizes = block->data, *text = block_text_end(block, 0);
#pragma GCC unroll 4
    for (int position = 0, count = block->count; position < count; position++) {
        if (__builtin_expect(sizes[position] != REFERENCE_SIZE_BYTE, false)) {
            text -= sizes[position];
            continue;
        }
        const struct reference *reference = (const void *)(text -= sizeof *reference);
        if (__builtin_expect(reference->hash == wanted, false) && reference->member->size == size &&
            memcmp(reference->member->bytes, member, size) == 0)
            return position;
    }
    return -1;
}

/* For what those two cannot find. */
static __attribute__((noinline)) int find_behind_tiebreak(const struct zset_block *block,
                                                          const char *member, size_t size)
{
    uint8_t last = size > 0 ? (uint8_t)member[size - 1] : 0;
    unsigned wanted = size > 0 ? BLOCK_MARKED | 1 : UINT8_MAX + 1; /* marks a tiebreak */
    for (unsigned position = 0, offset = 0; position < block->count;
         offset += block_text_size(block, position++)) {
        const uint8_t *end = block_text_end(block, offset);
        if ((block->data[position] & (BLOCK_MARKED | 1)) == wanted && end[-2 - end[-1] % 2] != last)
            continue; /* its member ends differently */
        struct zset_entry entry;
        block_read(block, position, offset, false, &entry);
        if (member_equal(&entry, member, size))
            return (int)position;
    }
    return -1;
}

int packed_find(const struct zset *set, const char *member, size_t size)
{
    if (packed_is_single(set)) {
        struct zset_entry entry = packed_single(set);
        return member_equal(&entry, member, size) ? 0 : -1;
    }
    if (set->block.count == 0 || size > ZSET_MAX_PACKED_MEMBER)
        return -1;
    if (set->has_tiebreaks)
        return find_behind_tiebreak(&set->block, member, size);
    if (size > BLOCK_MAX_INLINE)
        return find_long(&set->block, member, size);
    return set->long_bytes == 0 ? find_short(&set->block, member, size, UINT8_MAX)
                                : find_short(&set->block, member, size, BLOCK_MAX_TEXT);
}

/* ---- Singles ---- */

static bool fits_single(const struct zset *set, const struct zset_entry *entry)
{
    return entry->size + block_score_width(entry->score) <= sizeof set->single &&
           entry->tiebreak_size == 0;
}

static void set_single(struct zset *set, const struct zset_entry *entry)
{
    unsigned width = (unsigned)(sizeof set->single - entry->size);
    if (width >= sizeof(double))
        memcpy(set->single, &entry->score, sizeof(double));
    else
        memcpy(set->single, &(uint64_t){htole64((uint64_t)(int64_t)entry->score)}, sizeof(double));
    if (entry->size > 0)
        memmove(set->single + width, entry->member, entry->size);
    set->single_score_size = width;
}

static void make_empty(struct zset *set)
{
    *set = (struct zset){.ties = set->ties};
}

/* With room for a few more, the next of which has `next_score`. */
static void single_to_block(struct zset *set, double next_score, size_t *bytes)
{
    const struct zset old = *set;
    struct zset_entry entry = packed_single(&old);
    make_empty(set);
    set->block = (struct zset_block){
        .data = heap_allocate(bytes, BLOCK_TINY_BYTES),
        .capacity = BLOCK_TINY_BYTES,
        .score_size = MAX(block_score_width(entry.score), block_score_width(next_score)),
    };
    block_insert_short(&set->block, 0, &entry, bytes);
}

/* So that an addition which is undone leaves nothing behind. */
static void block_to_single_if_it_fits(struct zset *set, size_t *bytes)
{
    struct zset_block old = set->block;
    struct zset_entry entry = block_entry(&old, 0);
    if (set->past_value_limit || !fits_single(set, &entry))
        return;
    set_single(set, &entry);
    heap_free(bytes, old.data, old.capacity);
}

/* ---- Long members ---- */

static struct reference *reference_at(const struct zset_block *block, unsigned position)
{
    return (void *)block_text_end(block, block_text_offset(block, position + 1));
}

static struct long_member *keep_long(struct zset *set, const struct zset_entry *entry,
                                     size_t *bytes)
{
    struct long_member *member = long_member_create(entry, 0, bytes);
    set->long_bytes += heap_cost(sizeof *member + member->size);
    return member;
}

static void free_long(struct zset *set, unsigned position, unsigned count, size_t *bytes)
{
    for (unsigned end = position + count; set->long_bytes > 0 && position < end; position++) {
        if (block_is_long(&set->block, position)) {
            struct long_member *member = reference_at(&set->block, position)->member;
            set->long_bytes -= heap_cost(sizeof *member + member->size);
            heap_free(bytes, member, sizeof *member + member->size);
        }
    }
}

/* ---- Changes ---- */

bool packed_has_room(const struct zset_context *context, const struct zset *set,
                     const struct zset_entry *entry)
{
    size_t size = entry->size;
    size_t text_size = size > BLOCK_MAX_INLINE    ? sizeof(struct reference)
                       : entry->tiebreak_size > 0 ? BLOCK_MAX_TEXT
                                                  : size;
    return packed_count(set) < context->packed_max_members && size <= ZSET_MAX_PACKED_MEMBER &&
           (packed_is_single(set) || block_has_room(&set->block, text_size));
}

void packed_insert(const struct zset_context *context, struct zset *set, unsigned position,
                   const struct zset_entry *entry, size_t *bytes)
{
    bool is_past_limit = entry->size > MIN(context->packed_max_member_size, BLOCK_MAX_TEXT);
    if (packed_is_single(set)) {
        single_to_block(set, entry->score, bytes);
    } else if (set->block.count == 0 && !is_past_limit && fits_single(set, entry)) {
        set_single(set, entry);
        return;
    }
    if (is_past_limit)
        set->past_value_limit = true;
    if (entry->tiebreak_size > 0)
        set->has_tiebreaks = true;
    if (entry->size <= BLOCK_MAX_INLINE) {
        block_insert_short(&set->block, position, entry, bytes);
        return;
    }
    struct reference reference = {hash_of(entry->member, entry->size),
                                  keep_long(set, entry, bytes)};
    block_insert(&set->block, position, &reference, REFERENCE_SIZE_BYTE, entry->score, bytes);
}

void packed_erase(struct zset *set, unsigned position, unsigned count, size_t *bytes)
{
    if (!packed_is_single(set)) {
        free_long(set, position, count, bytes);
        block_erase(&set->block, position, count, bytes);
    }
    if (packed_is_single(set) || set->block.count == 0)
        make_empty(set);
    else if (set->block.count == 1)
        block_to_single_if_it_fits(set, bytes);
}

void packed_move(struct zset *set, unsigned position, const struct key *key, size_t *bytes)
{
    const struct zset_entry *entry = &key->entry;
    if (packed_is_single(set) && fits_single(set, entry)) {
        set_single(set, entry);
    } else if (packed_is_single(set)) {
        make_empty(set);
        block_insert_short(&set->block, 0, entry, bytes);
    } else if (entry->size <= BLOCK_MAX_INLINE) {
        block_erase(&set->block, position, 1, bytes);
        block_insert_short(&set->block, block_search(&set->block, key), entry, bytes);
        if (set->block.count == 1)
            block_to_single_if_it_fits(set, bytes);
    } else {
        struct reference reference = *reference_at(&set->block, position);
        block_erase(&set->block, position, 1, bytes);
        block_insert(&set->block, block_search(&set->block, key), &reference, REFERENCE_SIZE_BYTE,
                     entry->score, bytes);
    }
}

struct zset packed_copy(const struct zset *set, size_t *bytes)
{
    if (packed_is_single(set) || set->block.count == 0)
        return *set;
    struct zset copy = {.ties = set->ties,
                        .has_tiebreaks = set->has_tiebreaks,
                        .past_value_limit = set->past_value_limit};
    block_append(&copy.block, &set->block, 0, bytes);
    for (unsigned position = 0; copy.long_bytes < set->long_bytes; position++) {
        if (block_is_long(&copy.block, position)) {
            struct zset_entry entry = block_entry(&copy.block, position);
            reference_at(&copy.block, position)->member = keep_long(&copy, &entry, bytes);
        }
    }
    return copy;
}

void packed_free(struct zset *set)
{
    if (packed_is_single(set))
        return;
    free_long(set, 0, set->block.count, &(size_t){0});
    free(set->block.data);
}
