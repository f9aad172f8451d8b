/* For a fuzz target, which would never get past a checksum: these take the place of the library's
 * functions in the whole program, and every checksum is 0. */
#pragma once

#include <xxhash.h>

/* NOLINTBEGIN(misc-definitions-in-headers): a target is one file */
XXH64_hash_t XXH3_64bits_withSeed(const void *data, size_t len, XXH64_hash_t seed)
{
    (void)data;
    (void)len;
    (void)seed;
    return 0;
}

XXH64_hash_t XXH3_64bits(const void *data, size_t len)
{
    return XXH3_64bits_withSeed(data, len, 0);
}
/* NOLINTEND(misc-definitions-in-headers) */
