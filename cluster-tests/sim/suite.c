#include "cluster-tests/sim/suite.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cluster-tests/sim/sweep.h"

enum {
    REPLAYED_SEEDS = 10
};

/* A seed leads elsewhere once the product or the simulator changes, so each bug in the product also
 * has a test of its own. */
static const struct {
    const char *scenario;
    uint64_t seed;
} once_failed[] = {
    {"random", 185},    /* the simulator's: a damaged node had no file left */
    {"random", 216},    /* the simulator's: its bound left no time to try a snapshot again */
    {"random", 11682},  /* the simulator's: its links were too slow for its request timeout */
    {"random", 736},    /* the simulator's: it trusted the clock of an only voter */
    {"random", 112685}, /* the simulator's: it ended just before it saw a removal */
    {"random", 113311},
    {"random", 65111},  /* the simulator's: a late demotion left its stuck voter one of two */
    {"random", 265280}, /* the simulator's: it stalled the only voter before that had its limit */
    {"random", 459251}, /* the simulator's: it took a leader for a non-voter until that committed */
    {"random", 753631}, /* the simulator's: nobody told a removed founder where all had moved */
    {"random", 322107}, /* a node that was rolled back loaded a snapshot of the new version */
    {"random", 546348}, /* a starved leader stayed, and a follower took too long to catch up */
    {"random", 11738},  /* a starved voter held up a repair */
    {"random", 14651},  /* a node heard from a contact that then fell silent */
    {"random", 7361},   /* a contact that moved and started last was forgotten */
    {"random", 24334},  /* the entries for a transfer were only on a hung disk */
    {"random", 5},      /* a read error in a new directory was reported as damage */
    {"random-torn-tails", 1717}, /* so was one in the only good state file */
    {"random", 3610}, /* a node that was removed before it had any log never heard of it */
    {"random", 18}, /* a node in no cluster yet let a command of version 2 into one of version 1 */
    {"random", 3123}, /* a founder went by a raising entry that was then cut off */
    {"random", 727},  /* the wait to learn the version came on top of the request timeout */

    /* An application that was held up brought a removed node back. */
    {"random", 6250},
    {"random", 6480},
    {"random", 16295},

    /* A new leader had cut its log just past a survivor, whose clients then got errors. */
    {"leader-dies-unnoticed", 244},
    {"leader-dies-unnoticed", 256},
    {"leader-dies-unnoticed", 323},
    {"leader-dies-unnoticed", 375},
    {"leader-dies-unnoticed", 464},
    {"leader-dies-unnoticed", 504},
    {"leader-dies-unnoticed", 660},
    {"leader-dies-unnoticed", 704},
    {"leader-dies-unnoticed", 732},
    {"leader-dies-unnoticed", 828},
};

static char *trace_of(uint64_t seed, uint64_t *fingerprint)
{
    char *text = NULL;
    size_t size = 0;
    FILE *trace = open_memstream(&text, &size);
    *fingerprint = scenario_run(&random_scenarios[0], seed, trace).fingerprint;
    (void)fclose(trace);
    return text;
}

static bool replays_exactly(uint64_t seed)
{
    uint64_t traced;
    uint64_t again;
    uint64_t untraced = scenario_run(&random_scenarios[0], seed, NULL).fingerprint;
    char *first = trace_of(seed, &traced);
    char *second = trace_of(seed, &again);
    bool is_exact = strcmp(first, second) == 0 && traced == untraced && again == untraced;
    free(first);
    free(second);
    if (!is_exact)
        printf("FAILED: seed %" PRIu64 " does not replay exactly\n", seed);
    return is_exact;
}

static bool is_eventful(const struct tally *tally)
{
    const char *missing = tally_find_missing(tally);
    tally_print(tally);
    if (missing != NULL)
        printf("FAILED: the random runs had no %s\n", missing);
    return missing == NULL;
}

bool suite_run(uint64_t job_count, uint64_t thinning)
{
    bool ok = true;
    const struct scenario *scenario;
    for (size_t place = 0; (scenario = scenario_at(place)) != NULL; place++) {
        struct tally tally = {0};
        struct sweep sweep = {scenario, 1, howmany(scenario->seed_count, thinning), job_count, 1};
        bool passed =
            sweep_run(&sweep, &tally) && (scenario != &random_scenarios[0] || is_eventful(&tally));
        printf("%s: %s, %" PRIu64 " seeds\n", passed ? "passed" : "FAILED", scenario->name,
               sweep.seed_count);
        ok &= passed;
    }
    for (size_t i = 0; i < COUNT_OF(once_failed); i++) {
        struct sweep sweep = {scenario_named(once_failed[i].scenario), once_failed[i].seed, 1, 1,
                              1};
        ok &= sweep_run(&sweep, &(struct tally){0});
    }
    for (uint64_t seed = 1; ok && seed <= REPLAYED_SEEDS; seed++)
        ok = replays_exactly(seed);
    return ok;
}
