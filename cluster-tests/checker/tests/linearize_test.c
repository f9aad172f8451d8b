#include <stdio.h>
#include <stdlib.h>

#include "cluster-tests/checker/tests/judge.h"
#include "cluster-tests/checker/tests/run.h"
#include "proto/tests/checks.h"

static int between(struct random *random, int low, int high)
{
    return low + (int)random_below(random, (uint64_t)high - (uint64_t)low + 1);
}

/* SEEDS=n in the environment runs more than CI does. */
static uint64_t seed_count(void)
{
    const char *text = getenv("SEEDS");
    return text != NULL ? strtoull(text, NULL, 10) : 1000;
}

static void expect_verdict(const struct run *run, uint64_t seed, enum verdict expected)
{
    struct buffer history = {0};
    run_print(run, "", &history);
    struct judgement judgement = judge(run_model(run), buffer_slice(&history));
    if (strstr(history.data, ":ok") == NULL)
        expected = VERDICT_UNDECIDED;
    if (judgement.verdict != expected) {
        print_error("seed %lu\n", (unsigned long)seed);
        (void)fputs(history.data, stderr);
        fail_msg("wrongly %s", judgement.text);
    }
    assert_int_equal(judgement.witness_count > 0, expected == VERDICT_INVALID);
    buffer_release(&history);
}

static void compare_with_brute_force(bool sorted_set)
{
    uint64_t invalid = 0;
    for (uint64_t seed = 0; seed < seed_count(); seed++) {
        struct random random = {seed};
        struct run_settings settings = {.sorted_set = sorted_set, .slow_percent = 10};
        settings.operations = between(&random, 2, 13);
        settings.clients = between(&random, 1, 6);
        settings.crashes = between(&random, 0, 6) * settings.operations / 24;
        settings.values = between(&random, 2, 4);
        settings.members = between(&random, 1, 4);
        struct run run = run_generate(settings, &random);
        for (int mutations = between(&random, 0, 3); mutations > 0; mutations--)
            run_mutate(&run, between(&random, 0, settings.operations - 1), &random);
        bool valid = run_is_linearizable(&run);
        invalid += !valid;
        expect_verdict(&run, seed, valid ? VERDICT_VALID : VERDICT_INVALID);
        run_release(&run);
    }
    assert_in_range(invalid, seed_count() / 10, seed_count() * 9 / 10);
}

static void register_verdicts_agree_with_brute_force(void **state)
{
    (void)state;
    compare_with_brute_force(false);
}

static void sorted_set_verdicts_agree_with_brute_force(void **state)
{
    (void)state;
    compare_with_brute_force(true);
}

/* These stall often, so they also show that no excerpt of a valid history is refuted. */
static void longer_runs_of_a_correct_object_are_valid(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seed_count() / 20; seed++) {
        struct random random = {seed};
        struct run_settings settings = {.sorted_set = seed % 2, .slow_percent = 3};
        settings.operations = between(&random, 50, 300);
        settings.clients = between(&random, 2, 10);
        settings.crashes = between(&random, 0, 10);
        settings.values = between(&random, 2, 20);
        settings.members = between(&random, 1, 4) * between(&random, 1, 4) * between(&random, 1, 6);
        struct run run = run_generate(settings, &random);
        expect_verdict(&run, seed, VERDICT_VALID);
        run_release(&run);
    }
}

static void wrong_results_late_in_a_long_run_with_crashes_are_found(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 2; seed++) {
        struct random random = {seed};
        struct run_settings settings = {.sorted_set = seed % 2,
                                        .operations = 5000,
                                        .clients = 10,
                                        .crashes = 40,
                                        .values = 1000,
                                        .members = 10};
        struct run run = run_generate(settings, &random);
        expect_verdict(&run, seed, VERDICT_VALID);
        for (int i = 0; i < 10; i++)
            run_mutate(&run, 4900 + 5 * i, &random);
        expect_verdict(&run, seed, VERDICT_INVALID);
        run_release(&run);
    }
}

/* No subset of even increments gives an odd score, and there are 2^40 subsets to try. */
static struct buffer hard_history(void)
{
    struct buffer history = {0};
    for (int i = 1; i <= 40; i++)
        buffer_printf(&history, "{:process %d :type :invoke :f :incr :value [\"a\" %ld]}\n", i,
                      1L << i);
    buffer_printf(&history, "{:process 0 :type :invoke :f :score :value [\"a\"]}\n"
                            "{:process 0 :type :ok :f :score :value [\"a\" 1]}\n");
    return history;
}

static void running_out_of_time_or_memory_is_undecided(void **state)
{
    (void)state;
    struct buffer history = hard_history();
    struct judgement late = judge_within("sorted-set", 0, buffer_slice(&history), 0.1, 2048);
    assert_int_equal(late.verdict, VERDICT_UNDECIDED);
    assert_non_null(strstr(late.text, "out of time"));
    assert_string_equal(
        judge_within("sorted-set", 0, buffer_slice(&history), 60, 4).text,
        "undecided: out of memory while looking for an order that explains line 42\n");
    buffer_release(&history);
}

static void an_invalid_key_outweighs_an_undecided_one(void **state)
{
    (void)state;
    struct buffer history = hard_history();
    buffer_printf(&history, "{:process 0 :type :invoke :f :card :key 1 :value []}\n"
                            "{:process 0 :type :ok :f :card :key 1 :value [1]}\n");
    assert_int_equal(judge_within("sorted-set", 0, buffer_slice(&history), 60, 4).verdict,
                     VERDICT_INVALID);
    buffer_release(&history);
}

static void a_hard_count_does_not_hide_a_wrong_score_after_it(void **state)
{
    (void)state;
    struct buffer history = {0};
    for (int i = 1; i <= 40; i++)
        buffer_printf(&history, "{:process %d :type :invoke :f :add :value [\"%d\" 1]}\n", i, i);
    buffer_printf(&history, "{:process 0 :type :invoke :f :card :value []}\n"
                            "{:process 0 :type :ok :f :card :value [30]}\n"
                            "{:process 0 :type :invoke :f :score :value [\"1\"]}\n"
                            "{:process 0 :type :ok :f :score :value [\"1\" 2]}\n");
    assert_non_null(strstr(judge("sorted-set", buffer_slice(&history)).text,
                           "gives the result [\"1\" 2] on line 44"));
    buffer_release(&history);
}

static enum verdict judge_overlapping_writes(int count)
{
    struct buffer history = {0};
    for (int i = 0; i < 2 * count; i++)
        buffer_printf(&history, "{:process %d :type %s :f :write :value %d}\n", i % count,
                      i < count ? ":invoke" : ":ok", i % count);
    buffer_printf(&history,
                  "{:process 0 :type :invoke :f :read}\n"
                  "{:process 0 :type :ok :f :read :value %d}\n",
                  count - 2);
    enum verdict verdict = judge("cas-register", buffer_slice(&history)).verdict;
    buffer_release(&history);
    return verdict;
}

static void more_than_64_overlapping_operations_are_undecided(void **state)
{
    (void)state;
    assert_int_equal(judge_overlapping_writes(64), VERDICT_VALID);
    assert_int_equal(judge_overlapping_writes(65), VERDICT_UNDECIDED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(register_verdicts_agree_with_brute_force),
        cmocka_unit_test(sorted_set_verdicts_agree_with_brute_force),
        cmocka_unit_test(longer_runs_of_a_correct_object_are_valid),
        cmocka_unit_test(wrong_results_late_in_a_long_run_with_crashes_are_found),
        cmocka_unit_test(running_out_of_time_or_memory_is_undecided),
        cmocka_unit_test(an_invalid_key_outweighs_an_undecided_one),
        cmocka_unit_test(a_hard_count_does_not_hide_a_wrong_score_after_it),
        cmocka_unit_test(more_than_64_overlapping_operations_are_undecided),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
