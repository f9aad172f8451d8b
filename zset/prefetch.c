/* An operation on a large set is a chain of cache misses: bucket, leaf, block and, for a new
 * score, lane, leaf and block again. Here a batch goes down those chains side by side. Each stage
 * reads what the one before prefetched, and prefetches one step further. */
#include "zset/zset.h"

#include "zset/skiplist.h"

#include <math.h>
#include <sys/param.h>

/* Past this size, hashing a member twice costs about as much as the misses that it hides. */
enum {
    MAX_MEMBER_SIZE = 1024
};

struct flight {
    const struct zset_hint *hint;
    const struct skiplist *list;
    uint64_t hash;
    const struct leaf *leaf; /* where the member seems to be */
    struct key key;
    const struct lane *lane; /* where the key goes */
    const struct leaf *target;
};

static bool has_member(const struct zset_hint *hint)
{
    return hint->kind != ZSET_HINT_BOUND;
}

static bool is_lookup(const struct zset_hint *hint)
{
    return hint->kind == ZSET_HINT_SCORE || hint->kind == ZSET_HINT_RANK;
}

/* Returns whether there is more to do. */
static bool fetch_bucket(struct flight *flight, const struct zset_hint *hint)
{
    const struct zset *set = hint->set;
    if (!set->large) {
        block_prefetch(&set->packed);
        return false;
    }
    if (has_member(hint) && hint->size > MAX_MEMBER_SIZE)
        return false;
    flight->hint = hint;
    flight->list = set->list;
    flight->leaf = NULL;
    if (has_member(hint)) {
        flight->hash = leaves_hash(&set->list->leaves, hint->member, hint->size);
        member_index_prefetch(&set->list->index, flight->hash);
    }
    return true;
}

static void fetch_leaf(struct flight *flight)
{
    if (!has_member(flight->hint))
        return;
    const struct skiplist *list = flight->list;
    flight->leaf = leaves_find(&list->leaves, member_index_guess(&list->index, flight->hash));
    if (flight->leaf)
        prefetch_bytes(flight->leaf, sizeof(struct leaf));
}

static void fetch_spans(const struct leaf *leaf, bool to_change)
{
    const struct lane *lane = leaf->parent;
    if (to_change) {
        prefetch(lane);
        prefetch(&lane->members[leaf->slot]);
        prefetch(&lane->runs[leaf->slot]);
    } else {
        prefetch_bytes(lane, offsetof(struct lane, runs));
    }
}

static void fetch_block(const struct flight *flight)
{
    if (!flight->leaf)
        return;
    if (is_lookup(flight->hint))
        leaf_prefetch_tagged(flight->leaf, hash_tag(flight->hash));
    else
        block_prefetch(&flight->leaf->block);
    if (flight->hint->kind != ZSET_HINT_SCORE)
        fetch_spans(flight->leaf, !is_lookup(flight->hint));
}

/* The score that the operation will search for, or NaN. */
static double target_score(const struct flight *flight)
{
    const struct zset_hint *hint = flight->hint;
    if (is_lookup(hint) || hint->kind == ZSET_HINT_REMOVE)
        return NAN;
    if (hint->kind != ZSET_HINT_INCREMENT || !flight->leaf)
        return hint->score;
    int position = leaf_find(flight->leaf, hash_tag(flight->hash), hint->member, hint->size);
    return hint->score + (position < 0 ? 0 : block_score(&flight->leaf->block, (unsigned)position));
}

/* Returns whether there is more to do. */
static bool fetch_target_lane(struct flight *flight)
{
    const struct zset_hint *hint = flight->hint;
    struct zset_entry entry = {hint->member, hint->size, target_score(flight)};
    if (isnan(entry.score))
        return false;
    flight->key = has_member(hint) ? key_of_arrival(entry, hint->set->ties)
                                   : (struct key){entry, KEY_BEFORE_SCORE};
    flight->lane = lanes_descend(&flight->list->lanes, &flight->key);
    prefetch_bytes(flight->lane->scores,
                   sizeof flight->lane->scores + sizeof flight->lane->children);
    return true;
}

static void fetch_target_leaf(struct flight *flight)
{
    flight->target = flight->lane->children[lane_search(flight->lane, &flight->key)].leaf;
    prefetch_bytes(flight->target, sizeof(struct leaf));
}

static void fetch_target_block(struct zset_context *context, const struct flight *flight)
{
    block_prefetch(&flight->target->block);
    fetch_spans(flight->target, has_member(flight->hint));
    if (has_member(flight->hint))
        *skiplist_landing(context, flight->hash) = flight->target->id + 1;
}

static void fetch_batch(struct zset_context *context, const struct zset_hint *hints, size_t count)
{
    struct flight flights[ZSET_BATCH], *onward[ZSET_BATCH];
    size_t flying = 0, landing = 0;
    for (size_t i = 0; i < count; i++)
        prefetch(hints[i].set);
    for (size_t i = 0; i < count; i++)
        flying += fetch_bucket(&flights[flying], &hints[i]);
    for (size_t i = 0; i < flying; i++)
        fetch_leaf(&flights[i]);
    for (size_t i = 0; i < flying; i++)
        fetch_block(&flights[i]);
    for (size_t i = 0; i < flying; i++)
        if (fetch_target_lane(&flights[i]))
            onward[landing++] = &flights[i];
    for (size_t i = 0; i < landing; i++)
        fetch_target_leaf(onward[i]);
    for (size_t i = 0; i < landing; i++)
        fetch_target_block(context, onward[i]);
}

void zset_prefetch(struct zset_context *context, const struct zset_hint *hints, size_t count)
{
    for (size_t done = 0; done < count; done += ZSET_BATCH)
        fetch_batch(context, hints + done, MIN(count - done, ZSET_BATCH));
}
