/* Which proposals in the log count, and which are passed over. */
#include <setjmp.h>
#include <stdarg.h>

#include "replication/applier/origins.h"

#include <cmocka.h>

static bool admits(struct origins *origins, uint64_t incarnation, uint64_t sequence,
                   uint64_t lowest_open)
{
    Wire__Proposal proposal = {
        .origin = 7, .incarnation = incarnation, .sequence = sequence, .lowest_open = lowest_open};
    return origins_admit(origins, &proposal);
}

static void only_the_next_proposal_counts(void **state)
{
    (void)state;
    struct origins origins = {0};
    assert_true(admits(&origins, 1, 1, 1));
    assert_false(admits(&origins, 1, 1, 1));
    assert_false(admits(&origins, 1, 3, 2));
    assert_true(admits(&origins, 1, 2, 2));
    assert_true(admits(&origins, 1, 3, 2));
    origins_release(&origins);
}

static void a_proposal_that_was_given_up_is_fenced_by_the_next(void **state)
{
    (void)state;
    struct origins origins = {0};
    assert_true(admits(&origins, 1, 3, 3));
    assert_false(admits(&origins, 1, 1, 1));
    assert_false(admits(&origins, 1, 2, 1));
    assert_int_equal(origins_settled(&origins, 7, 1), 3);
    origins_release(&origins);
}

static void a_restart_fences_the_proposals_from_before_it(void **state)
{
    (void)state;
    struct origins origins = {0};
    assert_true(admits(&origins, 1, 1, 1));
    assert_true(admits(&origins, 2, 1, 1));
    assert_false(admits(&origins, 1, 2, 2));
    assert_int_equal(origins_settled(&origins, 7, 3), 0);
    origins_release(&origins);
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
