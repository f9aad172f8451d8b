/* What all the files' formats are made of: little-endian 64-bit words, and XXH3 checksums. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <xxhash.h>

enum {
    WORD_SIZE = 8
};

static inline uint64_t word_get(const char *bytes, size_t position)
{
    uint64_t word;
    memcpy(&word, bytes + position * WORD_SIZE, WORD_SIZE);
    return le64toh(word);
}

static inline void word_put(char *bytes, size_t position, uint64_t value)
{
    uint64_t word = htole64(value);
    memcpy(bytes + position * WORD_SIZE, &word, WORD_SIZE);
}

static inline uint64_t word_hash(uint64_t value, uint64_t seed)
{
    uint64_t word = htole64(value);
    return XXH3_64bits_withSeed(&word, WORD_SIZE, seed);
}

/* A block is some words, the last of which is the checksum of the others. */
static inline void block_sign(char *block, size_t size, uint64_t seed)
{
    word_put(block + size - WORD_SIZE, 0, XXH3_64bits_withSeed(block, size - WORD_SIZE, seed));
}

static inline bool block_is_intact(const char *block, size_t size, uint64_t seed)
{
    return word_get(block + size - WORD_SIZE, 0) ==
           XXH3_64bits_withSeed(block, size - WORD_SIZE, seed);
}
