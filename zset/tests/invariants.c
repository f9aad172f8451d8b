#include "zset/tests/invariants.h"

#include "zset/packed.h"
#include "zset/skiplist.h"

#include <assert.h>
#include <math.h>

/* What a walk over the whole structure, in order, has seen so far. */
struct census {
    const struct zset *set;
    struct zset_entry last;
    size_t members;
    size_t bytes;
    uint32_t leaves;
    const struct leaf *last_leaf;
    const struct lane *last_lanes[16];
};

/* Returns the block's run starts, as far as they fit in the bits. */
static uint64_t check_block(struct census *census, const struct zset_block *block)
{
    assert(block->count > 0 && block->score_size >= 1 && block->score_size <= 8);
    assert(block->count * (1 + block->score_size) + block->text_size <= block->capacity);
    assert(block_text_offset(block, block->count) == block->text_size);
    census->bytes += heap_cost(block->capacity);
    uint64_t starts = 0;
    for (unsigned i = 0; i < block->count; i++, census->members++) {
        struct zset_entry entry = block_entry(block, i);
        assert(!isnan(entry.score) && !(entry.score == 0 && signbit(entry.score)));
        int order = census->members > 0 ? zset_compare_scores(&census->last, &entry) : -1;
        if (order == 0) {
            assert(census->set->ties != ZSET_TIES_BY_MEMBER ||
                   member_compare(&census->last, &entry) < 0);
        } else {
            assert(order < 0);
            starts |= (uint64_t)1 << (i % 64);
        }
        census->last = entry;
        bool is_long = block_is_long(block, i);
        assert(entry.tiebreak_size == 0 || census->set->large || census->set->has_tiebreaks);
        assert(is_long == (entry.size > BLOCK_MAX_INLINE));
        census->bytes +=
            is_long ? heap_cost(sizeof(struct long_member) + entry_joined(&entry).size) : 0;
    }
    return starts;
}

static void check_indexed(struct census *census, const struct leaf *leaf, unsigned position)
{
    struct zset_entry entry = block_entry(&leaf->block, position);
    struct lookup lookup;
    skiplist_find(census->set->list, entry.member, entry.size, &lookup);
    assert(lookup.place.leaf == leaf && lookup.place.position == position);
    assert(leaf->tags[position] == hash_tag(lookup.hash));
    const struct long_member *long_member =
        block_long_member(&leaf->block, position, block_text_offset(&leaf->block, position));
    assert(!long_member || long_member->hash == lookup.hash);
}

static struct span check_leaf(struct census *census, const struct leaf *leaf)
{
    const struct leaves *leaves = &census->set->list->leaves;
    const struct leaf *previous = census->last_leaf;
    assert(leaves_find(leaves, leaf->id) == leaf &&
           leaves_find(leaves, leaf->previous) == previous);
    assert(leaf->id == (previous ? previous->next : leaves->first));
    assert(leaf->block.count <= LEAF_CAPACITY);
    assert(!previous || previous->block.count >= LEAF_THIN || leaf->block.count >= LEAF_THIN);
    uint64_t starts = check_block(census, &leaf->block);
    assert(leaf->run_starts == starts);
    for (unsigned i = 0; i < leaf->block.count; i++)
        check_indexed(census, leaf, i);
    census->last_leaf = leaf;
    census->leaves++;
    return (struct span){leaf->block.count, (uint32_t)__builtin_popcountll(starts)};
}

static struct span check_lane(struct census *census, const struct lane *lane);

static struct span check_link(struct census *census, const struct lane *lane, unsigned slot)
{
    union child child = lane->children[slot];
    struct span span;
    if (lane->level == 0) {
        assert(child.leaf->parent == lane && child.leaf->slot == slot);
        span = check_leaf(census, child.leaf);
    } else {
        assert(child.lane->parent == lane && child.lane->slot == slot);
        assert(child.lane->level == lane->level - 1);
        span = check_lane(census, child.lane);
    }
    assert(lane->members[slot] == span.members && lane->runs[slot] == span.runs);

    struct zset_entry first = lane_first_entry(lane, slot);
    assert(lane->scores[slot] == first.score);
    assert(first.size >= lane->shared_size);
    assert(memcmp(first.member, lane->shared, lane->shared_size) == 0);
    assert(lane->excerpts[slot] == lane_excerpt(lane, &first));
    return span;
}

static struct span check_lane(struct census *census, const struct lane *lane)
{
    const struct lane *previous = census->last_lanes[lane->level];
    assert(lane->previous == previous && (!previous || previous->next == lane));
    assert(lane->count > 0 && lane->count <= LANE_CAPACITY);
    assert(!previous || previous->count >= LANE_THIN || lane->count >= LANE_THIN);
    census->last_lanes[lane->level] = lane;
    census->bytes += heap_cost_of_lines(sizeof *lane);
    struct span total = {0};
    for (unsigned slot = 0; slot < lane->count; slot++) {
        struct span span = check_link(census, lane, slot);
        total.members += span.members;
        total.runs += span.runs;
    }
    for (unsigned slot = lane->count; slot < LANE_CAPACITY; slot++)
        assert(isnan(lane->scores[slot]));
    return total;
}

static void check_index(struct census *census, const struct member_index *index)
{
    size_t entries = (size_t)1 << index->depth, members = 0, deepest = 0;
    for (size_t i = 0; i < entries;) {
        const struct shard *shard = &index->directory[i];
        size_t used = 0, width = entries >> shard->depth;
        assert(width > 0 && i % width == 0);
        for (size_t end = i + width; i < end; i++)
            assert(index->directory[i].buckets == shard->buckets &&
                   index->directory[i].bucket_count == shard->bucket_count &&
                   index->directory[i].depth == shard->depth);
        for (size_t bucket = 0; bucket < shard->bucket_count; bucket++)
            for (unsigned slot = 0; slot < BUCKET_SLOTS; slot++)
                used += shard->buckets[bucket].tags[slot] != 0;
        assert(used == shard->size && used < (size_t)shard->bucket_count * BUCKET_SLOTS);
        members += used;
        deepest += width == 1;
        census->bytes += heap_cost_of_lines(shard->bucket_count * sizeof(struct bucket));
    }
    assert(members == census->members && deepest == index->deepest && deepest > 0);
    census->bytes += heap_cost(entries * sizeof(struct shard));
}

static void check_skiplist(struct census *census, const struct skiplist *list)
{
    const struct lane *top = list->lanes.top;
    assert(!top->parent && (top->level == 0 || top->count > 1));
    check_lane(census, top);
    for (unsigned level = 0; level <= top->level; level++)
        assert(!census->last_lanes[level]->next);
    assert(census->leaves == list->leaves.count);
    assert(census->last_leaf && census->last_leaf->id == list->leaves.last &&
           census->last_leaf->next == LEAF_NONE);
    check_index(census, &list->index);
    for (uint32_t id = 0; id < census->leaves; id++) {
        size_t chunk = id < LARGE_CHUNK ? SMALL_CHUNK : LARGE_CHUNK;
        census->bytes += id % chunk == 0 ? heap_cost_of_lines(chunk * sizeof(struct leaf)) : 0;
    }
    census->bytes +=
        heap_cost(sizeof *list) + heap_cost(list->leaves.chunk_capacity * sizeof(void *));
}

void check_invariants(const struct zset *set)
{
    struct census census = {.set = set};
    if (set->large)
        check_skiplist(&census, set->list);
    else if (packed_is_single(set))
        census.members = 1;
    else if (set->block.count > 0)
        check_block(&census, &set->block);
    assert(census.members == zset_size(set) && census.bytes == zset_memory(set));
}
