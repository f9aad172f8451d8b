/* CPU time to check generated runs of 100,000 operations on one key: as they are, and with wrong
 * results near the end. The argument is a seed. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "cluster-tests/checker/tests/judge.h"
#include "cluster-tests/checker/tests/run.h"
#include "proto/base/memory.h"

enum {
    OPERATIONS = 100000,
    WRONG_RESULTS = 10,
};

static void measure(const struct run *run)
{
    struct buffer history = {0};
    run_print(run, "", &history);
    clock_t start = clock();
    struct judgement judgement = judge_within(run_model(run), 0, buffer_slice(&history), 60, 2048);
    (void)printf("  %5.2f s %-9.*s", (double)(clock() - start) / CLOCKS_PER_SEC,
                 (int)strcspn(judgement.text, ":"), judgement.text);
    buffer_release(&history);
}

int main(int argc, char **argv)
{
    static const struct run_settings CASES[] = {
        {.clients = 10, .values = 5},
        {.clients = 10, .crashes = 50, .values = 5},
        {.clients = 10, .crashes = 50, .values = 1000},
        {.clients = 30, .crashes = 500, .values = 1000},
        {.sorted_set = true, .clients = 10, .values = 100, .members = 10},
        {.sorted_set = true, .clients = 10, .crashes = 50, .values = 100, .members = 10},
        {.sorted_set = true, .clients = 10, .crashes = 50, .values = 100, .members = 100},
        {.sorted_set = true, .clients = 20, .crashes = 50, .values = 100, .members = 10},
    };
    struct random random = {argc > 1 ? strtoull(argv[1], NULL, 10) : 1};
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct run_settings settings = CASES[i];
        settings.operations = OPERATIONS;
        settings.slow_percent = 1;
        struct run run = run_generate(settings, &random);
        (void)printf("%-12s %2d clients %3d crashes %4d values %3d members", run_model(&run),
                     settings.clients, settings.crashes, settings.values, settings.members);
        measure(&run);
        for (int j = 0; j < WRONG_RESULTS; j++)
            run_mutate(&run, OPERATIONS - 100 * (j + 1), &random);
        measure(&run);
        (void)printf("\n");
        (void)fflush(stdout);
        run_release(&run);
    }
    return 0;
}
