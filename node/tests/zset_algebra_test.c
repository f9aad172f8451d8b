/* Unions, intersections, differences and the sort of their results, against arrays. */
#include "node/commands/zset/algebra.h"

#include <math.h>
#include <stdio.h>

#include "proto/tests/checks.h"

enum {
    MEMBERS = 1500,
    SETS = 4,
    MAX_OPERANDS = 12,
};

struct model {
    struct random random;
    struct zset_context context;
    char text[MEMBERS][80];
    struct slice members[MEMBERS];
    struct zset sets[SETS];
    double scores[SETS][MEMBERS]; /* NaN where absent */
};

/* Distinct members that are hard to sort: runs of NULs, and shared stretches between differences.
 */
static void name_members(struct model *model)
{
    for (int i = 0; i < MEMBERS; i++) {
        int size = i;
        if (i >= 60 && i % 2 == 0)
            size = sprintf(model->text[i], "\351%d", i);
        else if (i >= 60)
            size = sprintf(model->text[i], "%9d%9d%9d%9d%9d", i % 3, i % 5 > 1, i % 7 > 2,
                           i % 11 > 4, i);
        model->members[i] = (struct slice){model->text[i], (size_t)size};
    }
}

static double draw_score(struct random *random, uint64_t variety)
{
    static const double odd[] = {0, -0.0, INFINITY, -INFINITY, 5e-324, -1e300};
    if (variety > 1 && random_below(random, 20) == 0)
        return odd[random_below(random, COUNT_OF(odd))];
    return ((double)random_below(random, variety) - 2) / 10;
}

static void fill_sets(struct model *model)
{
    static const uint64_t varieties[] = {1, 5, 1000000};
    struct random *random = &model->random;
    uint64_t variety = varieties[random_below(random, COUNT_OF(varieties))];
    for (int set = 0; set < SETS; set++) {
        zset_set_ties(&model->sets[set], (enum zset_ties)random_below(random, 3));
        uint64_t share = 128 >> random_below(random, 9);
        for (int i = 0; i < MEMBERS; i++) {
            model->scores[set][i] = NAN;
            if (random_below(random, 128) < share)
                model->scores[set][i] =
                    zset_upsert(&model->context, &model->sets[set], model->members[i].data,
                                model->members[i].size, draw_score(random, variety), 0)
                        .new_score;
        }
    }
}

static double score_in(const struct model *model, const struct operand *operand, int member)
{
    return model->scores[operand->set - model->sets][member];
}

/* The operands are in the order in which scores are combined. */
static double expected_score(const struct model *model, const struct operation *operation, bool all,
                             int member)
{
    double total = NAN;
    for (size_t i = 0; i < operation->count; i++) {
        double score = score_in(model, &operation->operands[i], member);
        if (isnan(score) && all)
            return NAN;
        if (isnan(score))
            continue;
        score =
            operation->operands[i].weight * (operation->aggregate == AGGREGATE_COUNT ? 1 : score);
        if (isnan(score) && (!all || i == 0))
            score = 0;
        if (isnan(total))
            total = score;
        else if (operation->aggregate == AGGREGATE_MIN)
            total = fmin(total, score);
        else if (operation->aggregate == AGGREGATE_MAX)
            total = fmax(total, score);
        else
            total = isnan(total + score) ? 0 : total + score;
    }
    return total;
}

/* A set that is given the expected scores one by one says what their order is. */
static void check_and_release(struct model *model, struct zset_list *list, const double *scores)
{
    struct zset expected = {0};
    for (int i = 0; i < MEMBERS; i++)
        zset_upsert(&model->context, &expected, model->members[i].data, model->members[i].size,
                    scores[i], 0);
    zset_list_sort(list);
    assert_int_equal(list->count, zset_size(&expected));
    for (size_t i = 0; i < list->count; i++) {
        struct zset_entry entry = zset_at(&expected, i);
        assert_slices_equal(entry_member(&list->entries[i]), entry_member(&entry));
        assert_true(list->entries[i].score == entry.score);
        assert_int_equal(!signbit(list->entries[i].score), !signbit(entry.score));
    }
    zset_free(zset_detach(&model->context, &expected));
    zset_list_release(list);
}

static void check_operations(struct model *model, struct operation *operation)
{
    struct zset_list list = {0};
    struct error error;
    double scores[MEMBERS];
    for (int i = 0; i < MEMBERS; i++) {
        scores[i] = score_in(model, &operation->operands[0], i);
        for (size_t other = 1; other < operation->count; other++)
            scores[i] = isnan(score_in(model, &operation->operands[other], i)) ? scores[i] : NAN;
    }
    assert_true(algebra_subtract(operation, &list, &error));
    check_and_release(model, &list, scores);

    for (int all = 0; all <= 1; all++) {
        assert_true((all ? algebra_intersect : algebra_unite)(operation, &list, &error));
        for (size_t i = 1; i < operation->count; i++) {
            const struct operand *a = &operation->operands[i - 1], *b = a + 1;
            assert_true(zset_size(a->set) < zset_size(b->set) ||
                        (zset_size(a->set) == zset_size(b->set) && a->place < b->place));
        }
        for (int i = 0; i < MEMBERS; i++)
            scores[i] = expected_score(model, operation, all, i);
        if (all) {
            size_t count;
            assert_true(algebra_count_common(operation, 20, &count, &error));
            assert_int_equal(count, list.count < 20 ? list.count : 20);
        }
        check_and_release(model, &list, scores);
    }
}

static void results_depend_on_the_contents_alone(void **state)
{
    (void)state;
    struct model *model = test_calloc(1, sizeof *model);
    struct random *random = &model->random;
    name_members(model);
    for (int round = 0; round < 200; round++) {
        model->context = (struct zset_context){.seed = random_next(random),
                                               .packed_max_members = round % 2 == 0 ? 128 : 0,
                                               .packed_max_member_size = 64};
        fill_sets(model);
        struct operand operands[MAX_OPERANDS] = {0};
        size_t count = 1 + random_below(random, round % 5 == 0 ? MAX_OPERANDS : 3);
        for (size_t i = 0; i < count; i++)
            operands[i] = (struct operand){&model->sets[random_below(random, SETS)],
                                           draw_score(random, 6), i};
        check_operations(model, &(struct operation){&model->context, operands, count,
                                                    (enum aggregate)random_below(random, 4),
                                                    .max_count = SIZE_MAX});
        for (int set = 0; set < SETS; set++)
            zset_free(zset_detach(&model->context, &model->sets[set]));
    }
    test_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(results_depend_on_the_contents_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
