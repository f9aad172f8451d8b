/* Which proposals in the log count, and which are passed over. */
#include <setjmp.h>
#include <stdarg.h>

#include "replication/applier/dedup_table.h"

#include <cmocka.h>

static bool admits(struct dedup_table *dedup, uint64_t incarnation, uint64_t sequence,
                   uint64_t lowest_open)
{
    Wire__Proposal proposal = {
        .origin = 7, .incarnation = incarnation, .sequence = sequence, .lowest_open = lowest_open};
    return dedup_table_admit(dedup, &proposal);
}

static void only_the_next_proposal_counts(void **state)
{
    (void)state;
    struct dedup_table dedup = {0};
    assert_true(admits(&dedup, 1, 1, 1));
    assert_false(admits(&dedup, 1, 1, 1));
    assert_false(admits(&dedup, 1, 3, 2));
    assert_true(admits(&dedup, 1, 2, 2));
    assert_true(admits(&dedup, 1, 3, 2));
    dedup_table_release(&dedup);
}

static void a_proposal_that_was_given_up_is_fenced_by_the_next(void **state)
{
    (void)state;
    struct dedup_table dedup = {0};
    assert_true(admits(&dedup, 1, 3, 3));
    assert_false(admits(&dedup, 1, 1, 1));
    assert_false(admits(&dedup, 1, 2, 1));
    assert_int_equal(dedup_table_settled(&dedup, 7, 1), 3);
    dedup_table_release(&dedup);
}

static void a_restart_fences_the_proposals_from_before_it(void **state)
{
    (void)state;
    struct dedup_table dedup = {0};
    assert_true(admits(&dedup, 1, 1, 1));
    assert_true(admits(&dedup, 2, 1, 1));
    assert_false(admits(&dedup, 1, 2, 2));
    assert_int_equal(dedup_table_settled(&dedup, 7, 3), 0);
    dedup_table_release(&dedup);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_next_proposal_counts),
        cmocka_unit_test(a_proposal_that_was_given_up_is_fenced_by_the_next),
        cmocka_unit_test(a_restart_fences_the_proposals_from_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
