/* Seeded numbers for the engine's tests, which include nothing from outside zset/. */
#pragma once

#include <stdint.h>

/* A number below `bound`, from the top half of a 64-bit linear congruential generator. */
static inline uint32_t draw(uint64_t *state, uint64_t bound)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*state >> 32) * bound >> 32);
}
