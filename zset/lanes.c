#include "zset/lanes.h"

#include "zset/heap.h"

#include <math.h>

/* A thin lane merges with a neighbour if the result has no more links than this. */
enum {
    LANE_MERGED_MAX = 28
};

/* ---- Searching ---- */

struct prefix prefix_of(const struct zset_entry *entry)
{
    struct prefix prefix = {0};
    if (entry->size > 0)
        memcpy(&prefix, entry->member, entry->size < sizeof prefix ? entry->size : sizeof prefix);
    for (unsigned i = 0; i < 3; i++)
        prefix.words[i] = be64toh(prefix.words[i]);
    return prefix;
}

static bool key_follows_link(const struct key *key, const struct prefix *prefix,
                             const struct lane *lane, unsigned slot)
{
    for (unsigned i = 0; i < 3; i++)
        if (lane->prefixes[slot].words[i] != prefix->words[i])
            return lane->prefixes[slot].words[i] < prefix->words[i];
    union child child = lane->children[slot];
    for (unsigned level = lane->level; level > 0; level--)
        child = child.lane->children[0];
    struct zset_entry first;
    block_member(&child.leaf->block, 0, 0, &first);
    return key_follows_member(key, &first);
}

/* The last link whose score is below `score`, or else 0. Two rounds of independent comparisons
 * are quicker than the five dependent ones of a bisection. */
static inline unsigned last_score_below(const struct lane *lane, double score, bool or_equal)
{
    unsigned group = 0, within = 0;
#pragma GCC unroll 8
    for (unsigned i = 8; i < LANE_CAPACITY; i += 8)
        group += or_equal ? lane->scores[i] <= score : lane->scores[i] < score;
    const double *scores = lane->scores + 8 * group;
#pragma GCC unroll 8
    for (unsigned i = 1; i < 8; i++)
        within += or_equal ? scores[i] <= score : scores[i] < score;
    return 8 * group + within;
}

unsigned lane_search(const struct lane *lane, const struct key *key)
{
    double score = key->entry.score;
    if (key->side == KEY_BEFORE_SCORE)
        return last_score_below(lane, score, false);
    unsigned high = last_score_below(lane, score, true);
    if (!key_has_member(key) || lane->scores[high] != score)
        return high;

    struct prefix prefix = prefix_of(&key->entry);
    unsigned low = last_score_below(lane, score, false);
    while (low < high) {
        unsigned middle = (low + high + 1) / 2;
        if (key_follows_link(key, &prefix, lane, middle))
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

struct leaf *lanes_descend(const struct lanes *lanes, const struct key *key)
{
    const struct lane *lane = lanes->top;
    for (unsigned level = lane->level; level > 0; level--) {
        lane = lane->children[lane_search(lane, key)].lane;
        if (level == 1)
            lane_prefetch(lane);
    }
    return lane->children[lane_search(lane, key)].leaf;
}

struct place lanes_select(const struct lanes *lanes, size_t rank)
{
    for (const struct lane *lane = lanes->top;;) {
        unsigned slot = 0;
        while (rank >= lane->members[slot])
            rank -= lane->members[slot++];
        if (lane->level == 0)
            return (struct place){lane->children[slot].leaf, (unsigned)rank};
        lane = lane->children[slot].lane;
    }
}

/* A fixed length and no branch, so that the compiler vectorizes it. */
static inline uint32_t sum_before(const uint32_t counts[LANE_CAPACITY], int slot)
{
    uint32_t sum = 0;
#pragma GCC unroll 8
    for (int i = 0; i < LANE_CAPACITY; i++)
        sum += counts[i] & -(uint32_t)(i < slot);
    return sum;
}

static inline size_t climb(const struct leaf *leaf, bool runs)
{
    size_t sum = 0;
    int slot = leaf->slot;
    for (const struct lane *lane = leaf->parent; lane; slot = lane->slot, lane = lane->parent)
        sum += sum_before(runs ? lane->runs : lane->members, slot);
    return sum;
}

size_t lanes_rank(struct place place)
{
    return climb(place.leaf, false) + place.position;
}

size_t lanes_runs_before(struct place place)
{
    uint64_t starts = place.leaf->run_starts & low_bits(place.position);
    return climb(place.leaf, true) + (size_t)__builtin_popcountll(starts);
}

/* ---- Keeping links true ---- */

static void add_span(struct lane *lane, unsigned slot, struct span change)
{
    for (; lane; slot = lane->slot, lane = lane->parent) {
        lane->members[slot] += change.members;
        lane->runs[slot] += change.runs;
    }
}

static void set_key(struct lane *lane, unsigned slot, double score, struct prefix prefix)
{
    for (; lane; slot = lane->slot, lane = lane->parent) {
        lane->scores[slot] = score;
        lane->prefixes[slot] = prefix;
        if (slot > 0)
            break;
    }
}

static void pass_key_up(const struct lane *lane)
{
    set_key(lane->parent, lane->slot, lane->scores[0], lane->prefixes[0]);
}

void lanes_add_span(const struct leaf *leaf, struct span change)
{
    add_span(leaf->parent, leaf->slot, change);
}

void lanes_update_key(const struct leaf *leaf)
{
    struct zset_entry first = block_entry(&leaf->block, 0);
    set_key(leaf->parent, leaf->slot, first.score, prefix_of(&first));
}

void lanes_update_address(struct leaf *leaf)
{
    leaf->parent->children[leaf->slot].leaf = leaf;
}

/* ---- Splitting and merging ---- */

static struct span span_of(const struct lane *lane)
{
    return (struct span){sum_before(lane->members, lane->count),
                         sum_before(lane->runs, lane->count)};
}

static void adopt(struct lane *lane, unsigned slot)
{
    union child child = lane->children[slot];
    *(lane->level == 0 ? &child.leaf->parent : &child.lane->parent) = lane;
    *(lane->level == 0 ? &child.leaf->slot : &child.lane->slot) = (uint8_t)slot;
}

static void set_count(struct lane *lane, unsigned count)
{
    lane->count = (uint8_t)count;
    for (unsigned slot = count; slot < LANE_CAPACITY; slot++)
        lane->scores[slot] = NAN;
}

/* Makes the links of `source` from `from` on the last links of `lane`, from `slot` on. */
static void move_tail(struct lane *lane, unsigned slot, struct lane *source, unsigned from)
{
    size_t count = source->count - from;
    memmove(lane->members + slot, source->members + from, count * sizeof(uint32_t));
    memmove(lane->runs + slot, source->runs + from, count * sizeof(uint32_t));
    memmove(lane->scores + slot, source->scores + from, count * sizeof(double));
    memmove(lane->children + slot, source->children + from, count * sizeof(union child));
    memmove(lane->prefixes + slot, source->prefixes + from, count * sizeof(struct prefix));
    if (source != lane)
        set_count(source, from);
    set_count(lane, slot + count);
    for (; slot < lane->count; slot++)
        adopt(lane, slot);
}

static struct lane *new_lane(struct lanes *lanes, unsigned level)
{
    struct lane *lane = heap_allocate(&lanes->bytes, sizeof *lane);
    *lane = (struct lane){.level = (uint8_t)level};
    return lane;
}

static void set_link(struct lane *lane, unsigned slot, union child child, struct span span)
{
    lane->children[slot] = child;
    lane->members[slot] = span.members;
    lane->runs[slot] = span.runs;
    adopt(lane, slot);
}

static void add_top(struct lanes *lanes, unsigned level, union child child, struct span span)
{
    lanes->top = new_lane(lanes, level);
    set_count(lanes->top, 1);
    set_link(lanes->top, 0, child, span);
}

static struct lane *split(struct lanes *lanes, struct lane *lane, unsigned keep);

/* Adds a link, without its key, to a block that was split off the one at `slot`. */
static void add_link(struct lanes *lanes, struct lane *lane, unsigned slot, union child child,
                     struct span span)
{
    if (lane->count == LANE_CAPACITY) {
        /* A level that grows at its end is being filled in order: leave its lanes fuller. */
        bool appending = !lane->next && slot == LANE_CAPACITY - 1;
        struct lane *right = split(lanes, lane, appending ? LANE_MERGED_MAX : LANE_CAPACITY / 2);
        if (slot >= lane->count) {
            slot -= lane->count;
            lane = right;
        }
    }
    move_tail(lane, slot + 2, lane, slot + 1);
    set_link(lane, slot + 1, child, span);
    lane->members[slot] -= span.members;
    lane->runs[slot] -= span.runs;
}

static struct lane *split(struct lanes *lanes, struct lane *lane, unsigned keep)
{
    if (!lane->parent) {
        add_top(lanes, lane->level + 1, (union child){.lane = lane}, span_of(lane));
        pass_key_up(lane);
    }
    struct lane *right = new_lane(lanes, lane->level);
    right->previous = lane;
    right->next = lane->next;
    if (lane->next)
        lane->next->previous = right;
    lane->next = right;
    move_tail(right, 0, lane, keep);
    add_link(lanes, lane->parent, lane->slot, (union child){.lane = right}, span_of(right));
    pass_key_up(right);
    return right;
}

void lanes_add_leaf(struct lanes *lanes, const struct leaf *previous, struct leaf *leaf,
                    struct span span)
{
    add_link(lanes, previous->parent, previous->slot, (union child){.leaf = leaf}, span);
    lanes_update_key(leaf);
}

static void remove_link(struct lanes *lanes, struct lane *lane, unsigned slot);

static void remove_empty_lane(struct lanes *lanes, struct lane *lane)
{
    if (lane->previous)
        lane->previous->next = lane->next;
    if (lane->next)
        lane->next->previous = lane->previous;
    remove_link(lanes, lane->parent, lane->slot);
    heap_free(&lanes->bytes, lane, sizeof *lane);
}

static bool can_merge(const struct lane *left, const struct lane *right)
{
    return left && right && left->count + right->count <= LANE_MERGED_MAX;
}

static void merge_while_thin(struct lanes *lanes, struct lane *lane)
{
    while (lane->count < LANE_THIN) {
        if (can_merge(lane->previous, lane))
            lane = lane->previous;
        else if (!can_merge(lane, lane->next))
            return;
        struct lane *right = lane->next;
        struct span span = span_of(right);
        add_span(lane->parent, lane->slot, span);
        add_span(right->parent, right->slot, span_negated(span));
        move_tail(lane, lane->count, right, 0);
        remove_empty_lane(lanes, right);
    }
}

static void remove_link(struct lanes *lanes, struct lane *lane, unsigned slot)
{
    move_tail(lane, slot, lane, slot + 1);
    if (lane->count == 0) {
        remove_empty_lane(lanes, lane);
        return;
    }
    if (slot == 0)
        pass_key_up(lane);
    merge_while_thin(lanes, lane);
}

void lanes_remove_leaf(struct lanes *lanes, const struct leaf *leaf)
{
    remove_link(lanes, leaf->parent, leaf->slot);
    while (lanes->top->level > 0 && lanes->top->count == 1) {
        struct lane *old = lanes->top;
        lanes->top = old->children[0].lane;
        lanes->top->parent = NULL;
        heap_free(&lanes->bytes, old, sizeof *old);
    }
}

void lanes_init(struct lanes *lanes, struct leaf *leaf)
{
    *lanes = (struct lanes){0};
    add_top(lanes, 0, (union child){.leaf = leaf}, (struct span){0});
}

static void free_lane(struct lane *lane)
{
    for (unsigned slot = 0; lane->level > 0 && slot < lane->count; slot++)
        free_lane(lane->children[slot].lane);
    free(lane);
}

void lanes_release(struct lanes *lanes)
{
    free_lane(lanes->top);
}
