/* The engine's vector steps, in SSE2 (part of every x86-64) or in plain C, and its prefetches. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
    CACHE_LINE = 64
};

/* A word with its `count` lowest bits set, for a count from 0 to 64. */
static inline uint64_t low_bits(unsigned count)
{
    return (((uint64_t)1 << (count & 63)) - 1) | -(uint64_t)(count >> 6);
}

static inline unsigned lowest_bit(uint64_t bits)
{
    return (unsigned)__builtin_ctzll(bits);
}

/* Sets bit i of the result if bytes[i] equals `value`, for 16 bytes. */
static inline uint64_t vector_match(const uint8_t *bytes, uint8_t value)
{
#ifdef __SSE2__
    __m128i equal =
        _mm_cmpeq_epi8(_mm_loadu_si128((const void *)bytes), _mm_set1_epi8((char)value));
    return (unsigned)_mm_movemask_epi8(equal);
#else
    uint64_t matches = 0;
    for (unsigned i = 0; i < 16; i++)
        matches |= (uint64_t)(bytes[i] == value) << i;
    return matches;
#endif
}

/* Adds up the low seven bits of the first `count` of 64 readable bytes, without a branch. */
static inline unsigned vector_sum_sizes(const uint8_t *bytes, unsigned count)
{
#ifdef __SSE2__
    static const uint8_t masks[128] = {[0 ... 63] = 0x7f};
    __m128i sums = _mm_setzero_si128();
#pragma GCC unroll 4
    for (unsigned i = 0; i < 64; i += 16) {
        __m128i sizes = _mm_loadu_si128((const void *)(bytes + i)) &
                        _mm_loadu_si128((const void *)(masks + 64 - count + i));
        sums = _mm_add_epi32(sums, _mm_sad_epu8(sizes, _mm_setzero_si128()));
    }
    return (unsigned)_mm_cvtsi128_si32(_mm_add_epi32(sums, _mm_srli_si128(sums, 8)));
#else
    unsigned sum = 0;
    for (unsigned i = 0; i < count; i++)
        sum += bytes[i] & 0x7f;
    return sum;
#endif
}

/* How many of eight numbers are below `limit`, or at it too. */
static inline unsigned vector_count_below(const double *numbers, double limit, bool or_equal)
{
    typedef double pair __attribute__((vector_size(16), aligned(8), may_alias));
    int64_t negated __attribute__((vector_size(16))) = {0};
#pragma GCC unroll 4
    for (const pair *two = (const pair *)numbers; two < (const pair *)(numbers + 8); two++)
        negated += or_equal ? *two <= limit : *two < limit;
    return (unsigned)-(negated[0] + negated[1]);
}

/* Fetches into the second-level cache: AMD's processors drop first-level prefetches once a few
 * dozen are in flight. The empty asm is a side effect, without which GCC deletes calls to a
 * function that does nothing but prefetch. */
static inline void prefetch(const void *address)
{
    __builtin_prefetch(address, 0, 2);
    __asm__ volatile("");
}

static inline void prefetch_bytes(const void *start, size_t size)
{
    uintptr_t end = (uintptr_t)start + size;
    for (uintptr_t line = (uintptr_t)start & -CACHE_LINE; line < end; line += CACHE_LINE)
        prefetch((const void *)line); // NOLINT(performance-no-int-to-ptr)
}

/* For a constant `size`, from the start of a line. */
static inline void prefetch_lines(const void *start, size_t size)
{
#pragma GCC unroll 16
    for (size_t offset = 0; offset < size; offset += CACHE_LINE)
        prefetch((const char *)start + offset);
}
