#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cluster-tests/sim/suite.h"
#include "cluster-tests/sim/sweep.h"
#include "proto/resp/number.h"

enum {
    EXIT_USAGE = 2
};

static const char usage[] =
    "usage: rankd-sim [OPTION]...\n"
    "Runs clusters of real nodes on simulated clocks, links and disks, and checks every reply.\n"
    "Without --seed or --seeds, runs the fixed set of seeds of every scenario.\n"
    "\n"
    "  --seed N         replay one seed, and print its trace\n"
    "  --seeds COUNT    run that many seeds\n"
    "  --first N        starting from this one (default 1)\n"
    "  --scenario NAME  of this scenario (default random)\n"
    "  --failures N     and stop after so many failures (default 1)\n"
    "  --jobs N         in so many processes (default: one for each processor)\n"
    "  --thin N         run only one in N of the fixed set\n"
    "  --list           name the scenarios\n";

struct settings {
    struct sweep sweep;
    uint64_t replayed_seed;
    uint64_t thinning;
};

static uint64_t parse_count(const char *option, const char *text, int64_t max)
{
    int64_t value;
    if (!resp_parse_integer(slice_of(text), &value) || value < 1 || value > max)
        errx(EXIT_USAGE, "--%s takes a whole number from 1 to %" PRId64 ", not '%s'", option, max,
             text);
    return (uint64_t)value;
}

static _Noreturn void list_scenarios(void)
{
    for (size_t place = 0; scenario_at(place) != NULL; place++)
        puts(scenario_at(place)->name);
    exit(EXIT_SUCCESS);
}

static void take_option(struct settings *settings, int letter, const char *name)
{
    struct sweep *sweep = &settings->sweep;
    switch (letter) {
    case 's':
        settings->replayed_seed = parse_count(name, optarg, INT64_MAX);
        break;
    case 'n':
        sweep->seed_count = parse_count(name, optarg, INT64_MAX);
        break;
    case 'f':
        sweep->first_seed = parse_count(name, optarg, INT64_MAX);
        break;
    case 'm':
        sweep->max_failures = parse_count(name, optarg, INT64_MAX);
        break;
    case 'j':
        sweep->job_count = parse_count(name, optarg, SWEEP_MAX_JOBS);
        break;
    case 't':
        settings->thinning = parse_count(name, optarg, INT32_MAX);
        break;
    case 'c':
        sweep->scenario = scenario_named(optarg);
        if (sweep->scenario == NULL)
            errx(EXIT_USAGE, "there is no scenario '%s'; --list names them", optarg);
        break;
    case 'l':
        list_scenarios();
    default:
        (void)fputs(usage, letter == 'h' ? stdout : stderr);
        exit(letter == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
    }
}

static struct settings parse_settings(int argc, char **argv)
{
    static const struct option options[] = {
        {"seed", required_argument, NULL, 's'},     {"seeds", required_argument, NULL, 'n'},
        {"first", required_argument, NULL, 'f'},    {"scenario", required_argument, NULL, 'c'},
        {"failures", required_argument, NULL, 'm'}, {"jobs", required_argument, NULL, 'j'},
        {"thin", required_argument, NULL, 't'},     {"list", no_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},           {0},
    };
    struct settings settings = {
        .sweep = {.job_count = MIN(MAX(sysconf(_SC_NPROCESSORS_ONLN), 1), SWEEP_MAX_JOBS),
                  .max_failures = 1},
        .thinning = 1,
    };
    for (int letter, found = 0; (letter = getopt_long(argc, argv, "", options, &found)) != -1;)
        take_option(&settings, letter, options[found].name);
    if (optind < argc)
        errx(EXIT_USAGE, "unexpected argument '%s'; see --help", argv[optind]);
    return settings;
}

int main(int argc, char **argv)
{
    struct settings settings = parse_settings(argc, argv);
    struct sweep sweep = settings.sweep;
    /* A trace must be complete when an assertion fails. */
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    /* Otherwise each run gives its memory back to the kernel, and the next faults it in again. */
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    mallopt(M_MMAP_THRESHOLD, 32 << 20);

    if (settings.replayed_seed == 0 && sweep.scenario == NULL && sweep.seed_count == 0 &&
        sweep.first_seed == 0)
        return suite_run(sweep.job_count, settings.thinning) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (sweep.scenario == NULL)
        sweep.scenario = &random_scenarios[0];
    if (settings.replayed_seed != 0) {
        struct run run = scenario_run(sweep.scenario, settings.replayed_seed, stdout);
        printf("passed, with fingerprint %016" PRIx64 "\n", run.fingerprint);
        return EXIT_SUCCESS;
    }

    struct tally tally = {0};
    sweep.first_seed = MAX(sweep.first_seed, 1);
    if (sweep.seed_count == 0)
        sweep.seed_count = sweep.scenario->seed_count;
    bool passed = sweep_run(&sweep, &tally);
    tally_print(&tally);
    puts(passed ? "passed" : "FAILED");
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
