#include "replication/tests/sim_inode.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "replication/io/disk.h"

static void resize(struct buffer *buffer, size_t size)
{
    if (size > buffer->size)
        memset(buffer_reserve(buffer, size - buffer->size), 0, size - buffer->size);
    buffer->size = size;
}

static void resize_cache(struct sim_inode *inode, size_t size)
{
    resize(&inode->cached, size);
    resize(&inode->dirty, howmany(size, DISK_SECTOR_SIZE));
}

void sim_inode_release(struct sim_inode *inode)
{
    if (!inode || --inode->references > 0)
        return;
    buffer_release(&inode->cached);
    buffer_release(&inode->durable);
    buffer_release(&inode->dirty);
    free(inode);
}

void sim_inode_write(struct sim_inode *inode, uint64_t offset, uint64_t end,
                     const struct slice *pieces)
{
    if (end <= offset)
        return;
    if (end > inode->cached.size)
        resize_cache(inode, end);
    if (offset <= inode->cached_damage.start)
        inode->cached_damage.start = MAX(inode->cached_damage.start, end);
    size_t first_sector = offset / DISK_SECTOR_SIZE;
    memset(inode->dirty.data + first_sector, true, howmany(end, DISK_SECTOR_SIZE) - first_sector);
    for (; offset < end; offset += pieces->size, pieces++)
        if (pieces->size > 0)
            memcpy(inode->cached.data + offset, pieces->data, MIN(pieces->size, end - offset));
}

/* Cleans every dirty sector. Each reaches the platter by chance, if it lies within the size. */
static void write_back(struct sim_inode *inode, struct random *random, uint64_t chance)
{
    for (size_t sector = 0; sector < inode->dirty.size; sector++) {
        size_t start = sector * DISK_SECTOR_SIZE;
        if (inode->dirty.data[sector] && start < inode->durable.size && sim_happens(random, chance))
            memcpy(inode->durable.data + start, inode->cached.data + start,
                   MIN(DISK_SECTOR_SIZE, inode->durable.size - start));
        inode->dirty.data[sector] = false;
    }
}

void sim_inode_sync(struct sim_inode *inode)
{
    resize(&inode->durable, inode->cached.size);
    write_back(inode, NULL, SIM_ALWAYS);
    inode->durable_damage = inode->cached_damage;
}

void sim_inode_fail_sync(struct sim_inode *inode)
{
    if (inode->dirty.size > 0)
        memset(inode->dirty.data, false, inode->dirty.size);
}

void sim_inode_lose_power(struct sim_inode *inode, struct random *random, uint64_t chance)
{
    size_t growth = inode->cached.size - inode->durable.size;
    if (!sim_happens(random, chance))
        growth = random_below(random, 2) ? 0 : random_below(random, growth + 1);
    resize(&inode->durable, inode->durable.size + growth);
    write_back(inode, random, chance);
    inode->cached.size = 0;
    buffer_append(&inode->cached, inode->durable.data, inode->durable.size);
    resize_cache(inode, inode->durable.size);
    inode->cached_damage = inode->durable_damage;
}

static struct sim_extent covering(struct sim_extent old, struct sim_extent added)
{
    if (old.start >= old.end)
        return added;
    return (struct sim_extent){MIN(old.start, added.start), MAX(old.end, added.end)};
}

static void note_damage(struct sim_inode *inode, struct sim_extent damage)
{
    inode->cached_damage = covering(inode->cached_damage, damage);
    inode->durable_damage = covering(inode->durable_damage, damage);
}

void sim_inode_flip_bit(struct sim_inode *inode, uint64_t bit)
{
    assert(bit / 8 < inode->cached.size);
    note_damage(inode, (struct sim_extent){bit / 8, bit / 8 + 1});
    ((uint8_t *)inode->cached.data)[bit / 8] ^= 1U << bit % 8;
    if (bit / 8 < inode->durable.size)
        ((uint8_t *)inode->durable.data)[bit / 8] ^= 1U << bit % 8;
}

void sim_inode_truncate(struct sim_inode *inode, uint64_t size)
{
    assert(size <= inode->cached.size);
    note_damage(inode, (struct sim_extent){size, inode->cached.size});
    resize_cache(inode, size);
    inode->durable.size = MIN(inode->durable.size, size);
}

bool sim_inode_is_damaged(const struct sim_inode *inode, struct sim_extent part)
{
    return MAX(part.start, inode->cached_damage.start) < MIN(part.end, inode->cached_damage.end);
}
