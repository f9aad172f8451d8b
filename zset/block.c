#include "zset/block.h"

#include "zset/heap.h"

#include <assert.h>
#include <math.h>
#include <sys/param.h>

/* A block shrinks only when this much would still be free, so that it does not flap. */
enum {
    SHRINK_MARGIN = 64
};

static unsigned width_of(double score)
{
    if (!(fabs(score) < 0x1p55))
        return sizeof(double);
    int64_t integer = (int64_t)score;
    if ((double)integer != score)
        return sizeof(double);
    uint64_t magnitude = (uint64_t)(integer < 0 ? ~integer : integer);
    return (64 - (unsigned)__builtin_clzll(magnitude | 1)) / 8 + 1;
}

/* Like block_score, this touches eight bytes whatever the width. */
static void store_score(struct zset_block *block, unsigned position, double score)
{
    uint64_t bits, old;
    if (block->score_size == sizeof(double))
        memcpy(&bits, &score, sizeof bits);
    else
        bits = (uint64_t)(int64_t)score;
    uint64_t mask = low_bits(8 * block->score_size);
    uint8_t *target = block_score_bytes(block, position);
    memcpy(&old, target, sizeof old);
    bits = htole64((le64toh(old) & ~mask) | (bits & mask));
    memcpy(target, &bits, sizeof bits);
}

/* The last score is read as eight bytes, so seven must follow it. */
static size_t bytes_needed(size_t count, size_t score_size, size_t text_size)
{
    return count * (1 + score_size) + MAX(text_size, 7);
}

static void copy_scores(struct zset_block *block, unsigned position,
                        const struct zset_block *source, unsigned from)
{
    unsigned count = source->count - from;
    if (block->score_size == source->score_size) {
        memcpy(block_score_bytes(block, position), block_score_bytes(source, from),
               (size_t)count * block->score_size);
        return;
    }
    for (unsigned i = 0; i < count; i++)
        store_score(block, position + i, block_score(source, from + i));
}

static void reallocate(struct zset_block *block, size_t capacity, unsigned score_size,
                       size_t *bytes)
{
    assert(capacity <= BLOCK_MAX_BYTES);
    struct zset_block old = *block;
    block->data = heap_allocate(bytes, capacity);
    block->capacity = (uint16_t)capacity;
    block->score_size = (uint8_t)score_size;
    if (old.count > 0) {
        memcpy(block->data, old.data, old.count);
        copy_scores(block, 0, &old, 0);
        memcpy(block_text_end(block, old.text_size), block_text_end(&old, old.text_size),
               old.text_size);
    }
    heap_free(bytes, old.data, old.capacity);
}

/* Opens a gap for `count` entries at `position`, and returns where their text starts. */
static uint8_t *open_gap(struct zset_block *block, unsigned position, unsigned count,
                         unsigned score_size, unsigned text_size, size_t *bytes)
{
    score_size = MAX(score_size, block->score_size);
    size_t needed = bytes_needed(block->count + count, score_size, block->text_size + text_size);
    if (needed > block->capacity || score_size != block->score_size)
        reallocate(block, heap_round(needed), score_size, bytes);

    unsigned offset = block->text_size;
    uint8_t *later_sizes = block->data + position;
    uint8_t *later_scores = block_score_bytes(block, position);
    if (position < block->count) {
        offset = block_text_offset(block, position);
        uint8_t *later_text = block_text_end(block, block->text_size);
        memmove(later_text - text_size, later_text, block->text_size - offset);
        memmove(later_scores + (size_t)count * (1 + score_size), later_scores,
                (size_t)(block->count - position) * score_size);
    }
    memmove(later_sizes + count, later_sizes, (size_t)(later_scores - later_sizes));
    block->count += count;
    block->text_size += text_size;
    return block_text_end(block, offset + text_size);
}

bool block_has_room(const struct zset_block *block, size_t text_size)
{
    return text_size <= BLOCK_MAX_TEXT &&
           bytes_needed(block->count + 1, sizeof(double), block->text_size + text_size) <=
               BLOCK_MAX_BYTES;
}

void block_insert(struct zset_block *block, unsigned position, struct block_item item,
                  size_t *bytes)
{
    unsigned text_size = item.size_byte & BLOCK_MAX_TEXT;
    uint8_t *text = open_gap(block, position, 1, width_of(item.score), text_size, bytes);
    block->data[position] = item.size_byte;
    store_score(block, position, item.score);
    if (text_size > 0)
        memcpy(text, item.text, text_size);
}

void block_append(struct zset_block *block, const struct zset_block *source, unsigned position,
                  size_t *bytes)
{
    unsigned end = block->count, count = source->count - position, score_size = 1;
    for (unsigned i = position; i < source->count && score_size < source->score_size; i++)
        score_size = MAX(score_size, width_of(block_score(source, i)));
    unsigned text_size = source->text_size - block_text_offset(source, position);
    uint8_t *text = open_gap(block, end, count, score_size, text_size, bytes);
    memcpy(block->data + end, source->data + position, count);
    copy_scores(block, end, source, position);
    memcpy(text, block_text_end(source, source->text_size), text_size);
}

void block_erase(struct zset_block *block, unsigned position, unsigned count, size_t *bytes)
{
    if (count == block->count) {
        heap_free(bytes, block->data, block->capacity);
        *block = (struct zset_block){0};
        return;
    }
    unsigned end = position + count;
    unsigned end_offset = block_text_offset(block, end);
    unsigned text_size = count == 1 ? block_text_size(block, position)
                                    : end_offset - block_text_offset(block, position);
    uint8_t *later_text = block_text_end(block, block->text_size);
    uint8_t *later_sizes = block->data + end;
    uint8_t *erased_scores = block_score_bytes(block, position);
    memmove(later_text + text_size, later_text, block->text_size - end_offset);
    memmove(later_sizes - count, later_sizes, (size_t)(erased_scores - later_sizes));
    memmove(erased_scores - count, block_score_bytes(block, end),
            (size_t)(block->count - end) * block->score_size);
    block->count -= count;
    block->text_size -= text_size;

    size_t needed = bytes_needed(block->count, block->score_size, block->text_size);
    if (heap_round(needed + SHRINK_MARGIN) < block->capacity)
        reallocate(block, heap_round(needed), block->score_size, bytes);
}

/* Bisects without a branch on the outcome, which no predictor could guess. */
static inline unsigned count_scores_below(const struct zset_block *block, double score,
                                          bool or_equal)
{
    unsigned base = 0;
    for (unsigned span = block->count; span > 1; span -= span / 2) {
        double probe = block_score(block, base + span / 2);
        base += span / 2 & -(unsigned)(or_equal ? probe <= score : probe < score);
    }
    double last = block_score(block, base);
    return base + (or_equal ? last <= score : last < score);
}

unsigned block_search(const struct zset_block *block, const struct key *key)
{
    double score = key->entry.score;
    if (block->count == 0)
        return 0;
    if (key->side == KEY_AFTER_SCORE)
        return count_scores_below(block, score, true);
    unsigned low = count_scores_below(block, score, false);
    if (!key_has_member(key) || low == block->count || block_score(block, low) != score)
        return low;

    unsigned high = count_scores_below(block, score, true);
    while (low < high) {
        unsigned middle = (low + high) / 2;
        struct zset_entry entry = block_member(block, middle, block_text_offset(block, middle));
        if (key_follows_member(key, &entry))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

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

int block_find(const struct zset_block *block, const char *member, size_t size)
{
    if (block->count == 0)
        return -1;
    uint64_t wanted = fingerprint((const uint8_t *)member, size);
    const uint8_t *sizes = block->data, *text = block_text_end(block, 0);
    for (int position = 0, count = block->count; position < count; position++) {
        text -= sizes[position];
        if (sizes[position] == size && fingerprint(text, size) == wanted &&
            (size == 0 || memcmp(text, member, size) == 0))
            return position;
    }
    return -1;
}
