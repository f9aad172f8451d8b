/* Floating-point sums depend on their order, so scores are combined in a fixed one, which is also
 * Redis's: from the smallest set to the largest, and equal sizes as they were named.
 *
 * Members are looked up a batch at a time, so that their cache misses overlap. */
#include "node/commands/zset/algebra.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

/* Naming a key again costs the client a few bytes and the node a pass over the set. Past the free
 * ones, a command's passes may add up to this many steps: one a member, and one for every so many
 * bytes of it. */
enum {
    FREE_PASSES = 8,
    MAX_EXTRA_STEPS = 16 << 20,
    STEP_BYTES = 64,
};

/* ---- Operands ---- */

static int compare_numbers(uintptr_t a, uintptr_t b)
{
    return (a > b) - (a < b);
}

static int by_identity(const void *first, const void *second)
{
    const struct operand *a = first, *b = second;
    return compare_numbers((uintptr_t)a->set, (uintptr_t)b->set);
}

static int by_size(const void *first, const void *second)
{
    const struct operand *a = first, *b = second;
    int order = compare_numbers(zset_size(a->set), zset_size(b->set));
    return order != 0 ? order : compare_numbers(a->place, b->place);
}

static void order_by_size(struct operation *operation)
{
    qsort(operation->operands, operation->count, sizeof *operation->operands, by_size);
}

/* It stops counting once it is past `most`. */
static uint64_t steps_of_pass(const struct zset *set, uint64_t most)
{
    uint64_t steps = 0;
    struct zset_cursor cursor = walk_all(set);
    for (struct zset_entry entry; steps <= most && zset_next(&cursor, &entry);)
        steps += 1 + entry.size / STEP_BYTES;
    return steps;
}

/* A pass goes over the operand, or over `driver` if there is one and it is smaller. Addresses only
 * bring repeats together: the verdict does not depend on them, and the order by size is restored.
 */
static bool check_repeats(struct operation *operation, const struct zset *driver,
                          struct error *error)
{
    struct operand *operands = operation->operands;
    size_t count = operation->count;
    if (count <= FREE_PASSES)
        return true;
    qsort(operands, count, sizeof *operands, by_identity);
    uint64_t steps = 0;
    for (size_t start = 0, end = 0; start < count && steps <= MAX_EXTRA_STEPS; start = end) {
        const struct zset *set = operands[start].set;
        while (end < count && operands[end].set == set)
            end++;
        if (driver != NULL && zset_size(driver) < zset_size(set))
            set = driver;
        if (end - start > FREE_PASSES)
            steps += (end - start - FREE_PASSES) * steps_of_pass(set, MAX_EXTRA_STEPS);
    }
    order_by_size(operation);
    operation->steps += MIN(steps, MAX_EXTRA_STEPS);
    return steps <= MAX_EXTRA_STEPS ||
           error_set(error, 0,
                     "ERR a large key is named too many times; name it once, and use WEIGHTS");
}

/* ---- Scores ---- */

static double or_zero(double score)
{
    return isnan(score) ? 0 : score + 0.0;
}

/* NaN for an infinity times zero. */
static double weigh(enum aggregate aggregate, const struct operand *operand, double score)
{
    return aggregate == AGGREGATE_COUNT ? operand->weight : operand->weight * score;
}

/* A `score` that is NaN resets a sum and leaves the others alone. */
static double combine(enum aggregate aggregate, double so_far, double score)
{
    if (aggregate == AGGREGATE_MIN)
        return score < so_far ? score + 0.0 : so_far;
    if (aggregate == AGGREGATE_MAX)
        return score > so_far ? score + 0.0 : so_far;
    return or_zero(so_far + score);
}

/* ---- Batches ---- */

enum {
    /* A set this small is soon in the cache, and prefetching would only hash everything twice. */
    CACHED_BYTES = 128 << 10
};

static size_t take_batch(struct zset_cursor *cursor, struct zset_entry *batch)
{
    size_t count = 0;
    while (count < ZSET_BATCH && zset_next(cursor, &batch[count]))
        count++;
    return count;
}

static void spend_on(struct operation *operation, const struct zset_entry *batch, size_t count)
{
    for (size_t i = 0; i < count; i++)
        operation->steps += STEPS_PER_VISIT + batch[i].size / BYTES_PER_STEP;
}

/* Says whether a result may grow to this many entries. */
static bool may_hold(struct operation *operation, size_t count)
{
    operation->is_too_large |= count > operation->max_count;
    return !operation->is_too_large;
}

static void prefetch_entries(struct zset_context *context, const struct zset *set, int kind,
                             const struct zset_entry *batch, size_t count)
{
    if (zset_memory(set) < CACHED_BYTES)
        return;
    struct zset_hint hints[ZSET_BATCH];
    for (size_t i = 0; i < count; i++)
        hints[i] = (struct zset_hint){
            .set = set, .kind = kind, .member = batch[i].member, .size = batch[i].size};
    zset_prefetch(context, hints, count);
}

/* ---- Union ---- */

/* Finds a member in the result so far, by linear probing. It is at most half full. */
struct finder {
    struct slot {
        uint32_t hash;
        uint32_t number; /* the entry's index plus 1, or 0 if the slot is free */
    } * slots;
    size_t capacity; /* a power of 2 */
};

static struct slot *slot_at(const struct finder *finder, size_t place)
{
    return &finder->slots[place & (finder->capacity - 1)];
}

static void finder_reserve(struct finder *finder, size_t members)
{
    if (2 * members < finder->capacity)
        return;
    struct finder old = *finder;
    finder->capacity = (size_t)1 << (64 - __builtin_clzll(2 * members + 1));
    finder->slots = must_calloc(finder->capacity, sizeof *finder->slots);
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.slots[i].number == 0)
            continue;
        size_t place = old.slots[i].hash;
        while (slot_at(finder, place)->number != 0)
            place++;
        *slot_at(finder, place) = old.slots[i];
    }
    free(old.slots);
}

/* The first slot from `place` on that is free or has this hash. */
static size_t probe(const struct finder *finder, size_t place, uint32_t hash)
{
    while (slot_at(finder, place)->number != 0 && slot_at(finder, place)->hash != hash)
        place++;
    return place;
}

/* The member's slot, or the free one where it belongs. */
static struct slot *find(const struct finder *finder, const struct zset_list *result,
                         struct slice member, uint32_t hash)
{
    for (size_t place = hash;; place++) {
        place = probe(finder, place, hash);
        struct slot *slot = slot_at(finder, place);
        if (slot->number == 0 ||
            slice_equal(entry_member(&result->entries[slot->number - 1]), member))
            return slot;
    }
}

/* Gives the batch's hashes, and prefetches the slots, entries and members that they lead to. */
static void hash_batch(const struct finder *finder, const struct zset_list *result, uint64_t seed,
                       const struct zset_entry *batch, size_t count, uint32_t *hashes)
{
    for (size_t i = 0; i < count; i++) {
        hashes[i] = (uint32_t)XXH3_64bits_withSeed(batch[i].member, batch[i].size, seed);
        __builtin_prefetch(slot_at(finder, hashes[i]));
    }
    const struct zset_entry *likely[ZSET_BATCH];
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t number = slot_at(finder, probe(finder, hashes[i], hashes[i]))->number;
        if (number != 0) {
            likely[found] = &result->entries[number - 1];
            __builtin_prefetch(likely[found++]);
        }
    }
    for (size_t i = 0; i < found; i++)
        __builtin_prefetch(likely[i]->member);
}

static void unite_with(struct operation *operation, const struct operand *operand,
                       struct finder *finder, struct zset_list *result)
{
    struct zset_cursor cursor = walk_all(operand->set);
    struct zset_entry batch[ZSET_BATCH];
    uint32_t hashes[ZSET_BATCH];
    for (size_t count; result->count <= ZSET_MAX_SIZE && may_hold(operation, result->count) &&
                       (count = take_batch(&cursor, batch));) {
        spend_on(operation, batch, count);
        zset_list_reserve(result, count);
        finder_reserve(finder, result->count + count);
        hash_batch(finder, result, operation->context->seed, batch, count, hashes);
        for (size_t i = 0; i < count; i++) {
            batch[i].score = or_zero(weigh(operation->aggregate, operand, batch[i].score));
            struct slot *slot = find(finder, result, entry_member(&batch[i]), hashes[i]);
            if (slot->number == 0) {
                result->entries[result->count++] = batch[i];
                *slot = (struct slot){hashes[i], (uint32_t)result->count};
            } else {
                double *score = &result->entries[slot->number - 1].score;
                *score = combine(operation->aggregate, *score, batch[i].score);
            }
        }
    }
}

bool algebra_unite(struct operation *operation, struct zset_list *result, struct error *error)
{
    order_by_size(operation);
    if (!check_repeats(operation, NULL, error))
        return false;

    size_t at_least = zset_size(operation->operands[operation->count - 1].set);
    if (!may_hold(operation, at_least))
        return true;
    struct finder finder = {0};
    finder_reserve(&finder, at_least + ZSET_BATCH);
    zset_list_reserve(result, at_least + ZSET_BATCH);
    for (size_t i = 0; i < operation->count; i++)
        unite_with(operation, &operation->operands[i], &finder, result);
    free(finder.slots);
    return result->count <= ZSET_MAX_SIZE ||
           error_set(error, 0, "ERR the union has more than the %d members that a set can hold",
                     ZSET_MAX_SIZE);
}

/* ---- Intersection ---- */

/* Keeps, at the front of a batch from the first operand, the members that all the others have.
 * Redis takes an infinity times zero as 0 only in the first: later ones go to combine() as NaN. */
static size_t keep_common(struct operation *operation, struct zset_entry *batch, size_t count)
{
    enum aggregate aggregate = operation->aggregate;
    for (size_t i = 0; i < count; i++)
        batch[i].score = or_zero(weigh(aggregate, &operation->operands[0], batch[i].score));

    for (size_t other = 1; other < operation->count && count > 0; other++) {
        const struct operand *operand = &operation->operands[other];
        prefetch_entries(operation->context, operand->set, ZSET_HINT_SCORE, batch, count);
        spend_on(operation, batch, count);
        size_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            double score;
            if (!zset_score(operand->set, batch[i].member, batch[i].size, &score))
                continue;
            batch[i].score = combine(aggregate, batch[i].score, weigh(aggregate, operand, score));
            batch[kept++] = batch[i];
        }
        count = kept;
    }
    return count;
}

/* Counts up to `limit` common members, and adds them to `result` unless that is NULL. */
static bool intersect(struct operation *operation, size_t limit, struct zset_list *result,
                      size_t *found, struct error *error)
{
    order_by_size(operation);
    const struct zset *smallest = operation->operands[0].set;
    if (!check_repeats(operation, smallest, error))
        return false;

    struct zset_cursor cursor = walk_all(smallest);
    struct zset_entry batch[ZSET_BATCH];
    *found = 0;
    for (size_t count; *found < limit && (result == NULL || may_hold(operation, *found)) &&
                       (count = take_batch(&cursor, batch));) {
        spend_on(operation, batch, count);
        count = keep_common(operation, batch, count);
        *found = MIN(*found + count, limit);
        if (result != NULL) {
            memcpy(zset_list_reserve(result, count), batch, count * sizeof *batch);
            result->count += count;
        }
    }
    return true;
}

bool algebra_intersect(struct operation *operation, struct zset_list *result, struct error *error)
{
    size_t count;
    return intersect(operation, SIZE_MAX, result, &count, error);
}

bool algebra_count_common(struct operation *operation, size_t limit, size_t *count,
                          struct error *error)
{
    return intersect(operation, limit, NULL, count, error);
}

/* ---- Difference ----
 *
 * The result starts as the first operand, in rank order, and a score of NaN strikes an entry out.
 * Both ways of striking come to the same, so the cheaper is taken. */

static void strike_by_lookup(struct zset_context *context, struct zset_list *result,
                             const struct zset *other)
{
    for (size_t start = 0; start < result->count; start += ZSET_BATCH) {
        struct zset_entry *batch = &result->entries[start];
        size_t count = MIN(result->count - start, ZSET_BATCH);
        prefetch_entries(context, other, ZSET_HINT_SCORE, batch, count);
        for (size_t i = 0; i < count; i++) {
            double score;
            if (zset_score(other, batch[i].member, batch[i].size, &score))
                batch[i].score = NAN;
        }
    }
}

static void strike_by_rank(struct zset_context *context, struct zset_list *result,
                           const struct zset *first, const struct zset *other)
{
    struct zset_cursor cursor = walk_all(other);
    struct zset_entry batch[ZSET_BATCH];
    for (size_t count; (count = take_batch(&cursor, batch));) {
        prefetch_entries(context, first, ZSET_HINT_RANK, batch, count);
        for (size_t i = 0; i < count; i++) {
            size_t rank;
            double score;
            if (zset_rank(first, batch[i].member, batch[i].size, &rank, &score))
                result->entries[rank].score = NAN;
        }
    }
}

bool algebra_subtract(struct operation *operation, struct zset_list *result, struct error *error)
{
    (void)error; /* it skips repeated operands, and its result always fits */
    struct operand *operands = operation->operands;
    const struct zset *first = operands[0].set;
    if (!may_hold(operation, zset_size(first)))
        return true;
    zset_list_add_walk(result, walk_all(first), zset_size(first));
    uint64_t first_steps = steps_of_pass(first, UINT64_MAX);
    operation->steps += first_steps * STEPS_PER_VISIT;

    qsort(operands + 1, operation->count - 1, sizeof *operands, by_identity);
    for (size_t i = 1; i < operation->count; i++) {
        const struct zset *other = operands[i].set;
        if (i > 1 && other == operands[i - 1].set)
            continue;
        uint64_t other_steps = steps_of_pass(other, first_steps);
        operation->steps += MIN(first_steps, other_steps) * STEPS_PER_VISIT;
        if (other_steps < first_steps)
            strike_by_rank(operation->context, result, first, other);
        else
            strike_by_lookup(operation->context, result, other);
    }

    size_t kept = 0;
    for (size_t i = 0; i < result->count; i++) {
        if (!isnan(result->entries[i].score))
            result->entries[kept++] = result->entries[i];
    }
    result->count = kept;
    return true;
}
