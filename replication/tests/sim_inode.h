/* A file's contents on a simulated disk. They exist twice: as the page cache has them, and as the
 * platter has them. */
#pragma once

#include <stdint.h>

#include "proto/base/buffer.h"
#include "proto/base/random.h"

enum {
    SIM_ALWAYS = 8 /* chances are in eighths */
};

static inline bool sim_happens(struct random *random, uint64_t chance)
{
    return chance == SIM_ALWAYS || random_below(random, SIM_ALWAYS) < chance;
}

/* Empty unless `start` is below `end`. */
struct sim_extent {
    uint64_t start;
    uint64_t end;
};

struct sim_inode {
    struct buffer cached;
    struct buffer durable;
    struct buffer dirty; /* a flag for each sector of `cached` */
    unsigned references; /* from directory entries and open files */
    unsigned users;      /* visible names and open files, which make it take up space */

    /* Each covers all that was flipped or cut off, and has not been written again. */
    struct sim_extent cached_damage;
    struct sim_extent durable_damage;
};

/* Drops a reference, and frees it with the last. It may be NULL. */
void sim_inode_release(struct sim_inode *inode);

/* Writes the pieces as far as `end`. */
void sim_inode_write(struct sim_inode *inode, uint64_t offset, uint64_t end,
                     const struct slice *pieces);

void sim_inode_sync(struct sim_inode *inode);

/* The dirty sectors become clean without having been saved. */
void sim_inode_fail_sync(struct sim_inode *inode);

/* Saves the new size and each dirty sector by that chance, and starts over from the platter. */
void sim_inode_lose_power(struct sim_inode *inode, struct random *random, uint64_t chance);

void sim_inode_flip_bit(struct sim_inode *inode, uint64_t bit);
void sim_inode_truncate(struct sim_inode *inode, uint64_t size);

/* Whether damage may lie in that part of the cache. */
bool sim_inode_is_damaged(const struct sim_inode *inode, struct sim_extent part);
