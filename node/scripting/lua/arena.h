/* All the memory of an interpreter, in one run of bytes that can be saved and put back.
 *
 * Where a block goes follows from the requests alone. Lua hashes a table or a function by the low
 * 32 bits of its address, and an arena starts where those are zero, so even that is the same in
 * every process. */
#pragma once

#include <stdint.h>

#include "proto/base/buffer.h"

enum {
    ARENA_BYTES = 128 << 20
};

struct arena *arena_create(void);
void arena_destroy(struct arena *arena);

/* As a lua_Alloc. Returns NULL if `size` is 0, or if the arena is full. */
void *arena_resize(struct arena *arena, void *block, size_t old_size, size_t size);

/* The arena as it is now. A copy can be restored to this arena, and to no other. */
struct slice arena_image(const struct arena *arena);
void arena_restore(struct arena *arena, struct slice image);

/* Gives back to the system what a large script used. The arena must be restored before its next
 * use. */
void arena_trim(struct arena *arena);
