/* The engine alone: nanoseconds per operation and resident bytes per member.
 *
 *     zset_bench [MEMBERS [WORKLOAD]]
 *
 * Each workload runs in a process of its own, so that it starts with a fresh heap. "Batched"
 * operations follow a zset_prefetch of ZSET_BATCH. Times include making up the member's name. */
#include "zset/tests/random.h"
#include "zset/zset.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    READS = 400000,
    NAME_ROOM = 128,
    SMALL_SET = 20,
};

struct workload {
    const char *name;
    uint32_t member_size;
    uint32_t scores; /* how many different ones are drawn; 0 for a rising clock */
    double unit;
    bool small_sets;
};

static const struct workload workloads[] = {
    {"integers", 15, 1000000, 1, false}, {"fractions", 15, 1000000000, 0.001, false},
    {"ties", 15, 100, 1, false},         {"timestamps", 15, 0, 1, false},
    {"prefixes", 48, 100, 1, false},     {"long", 100, 1000000, 1, false},
    {"small", 15, 1000000, 1, true},
};

struct bench {
    const struct workload *workload;
    size_t members;
    struct zset_context context;
    struct zset *sets;
    size_t set_count;
    uint64_t random;
    double clock;
    size_t baseline; /* resident bytes before the sets */
    size_t checksum; /* keeps results alive */
    char names[ZSET_BATCH][NAME_ROOM];
};

static double clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Time on the processor, so that other programs disturb the figures less. */
static double cpu_ns(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static size_t resident_bytes(void)
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file) || fclose(file) != 0)
        abort();
    return strtoull(strchr(line, ' '), NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

static void report_memory(const struct bench *bench, const char *when)
{
    double units = (double)(bench->workload->small_sets ? bench->set_count : bench->members);
    printf("  %-28s %8.1f resident, %.1f allocated bytes a %s\n", when,
           (double)(resident_bytes() - bench->baseline) / units,
           (double)(bench->context.bytes + bench->set_count * sizeof(struct zset)) / units,
           bench->workload->small_sets ? "set" : "member");
}

static void report_time(const char *what, double start, size_t count)
{
    printf("  %-28s %8.0f ns\n", what, (cpu_ns() - start) / (double)count);
}

static double some_score(struct bench *bench)
{
    const struct workload *workload = bench->workload;
    return workload->scores ? draw(&bench->random, workload->scores) * workload->unit
                            : ++bench->clock;
}

/* A score among those in the set. */
static double some_bound(struct bench *bench)
{
    return bench->workload->scores ? some_score(bench)
                                   : bench->clock - draw(&bench->random, bench->members);
}

/* Members share all but their last eight characters, which spell the number in base 16. */
static struct zset_hint operation(struct bench *bench, unsigned lane, size_t number, int kind)
{
    size_t size = bench->workload->member_size;
    uint64_t digits = (number | number << 16) & 0x0000ffff0000ffff;
    digits = (digits | digits << 8) & 0x00ff00ff00ff00ff;
    digits = htobe64(((digits | digits << 4) & 0x0f0f0f0f0f0f0f0f) + 0x6161616161616161);
    memcpy(bench->names[lane] + size - sizeof digits, &digits, sizeof digits);
    size_t set = bench->workload->small_sets ? number / SMALL_SET : 0;
    double score = kind == ZSET_HINT_SET ? some_score(bench) : some_bound(bench);
    return (struct zset_hint){.set = &bench->sets[set],
                              .kind = kind,
                              .member = bench->names[lane],
                              .size = size,
                              .score = score};
}

static void read_range(struct bench *bench, const struct zset *set, struct zset_range range)
{
    struct zset_cursor cursor;
    zset_resolve(set, &range, &cursor);
    for (struct zset_entry entry; zset_next(&cursor, &entry);)
        bench->checksum += (size_t)entry.member[entry.size - 1] + (entry.score > 0);
}

static void perform(struct bench *bench, const struct zset_hint *hint)
{
    struct zset *set = &bench->sets[hint->set - bench->sets];
    double score;
    size_t rank;
    switch (hint->kind) {
    case ZSET_HINT_SCORE:
        bench->checksum += zset_score(set, hint->member, hint->size, &score);
        break;
    case ZSET_HINT_RANK:
        bench->checksum += zset_rank(set, hint->member, hint->size, &rank, &score) ? rank : 0;
        break;
    case ZSET_HINT_REMOVE:
        zset_remove(&bench->context, set, hint->member, hint->size, &score);
        break;
    case ZSET_HINT_BOUND:
        read_range(bench, set,
                   (struct zset_range){.by = ZSET_BY_SCORE,
                                       .score = {{hint->score, false}, {hint->score + 1e5, false}},
                                       .limited = true,
                                       .count = 10});
        break;
    default:
        zset_upsert(&bench->context, set, hint->member, hint->size, hint->score,
                    hint->kind == ZSET_HINT_INCREMENT ? ZSET_INCR : 0);
    }
}

static void time_operations(struct bench *bench, const char *what, int kind, size_t count,
                            bool batched)
{
    double start = cpu_ns();
    for (size_t done = 0; done < count; done += ZSET_BATCH) {
        struct zset_hint hints[ZSET_BATCH];
        for (unsigned i = 0; i < ZSET_BATCH; i++) {
            hints[i] = operation(bench, i, draw(&bench->random, bench->members), kind);
            if (kind == ZSET_HINT_INCREMENT)
                hints[i].score = (1 + draw(&bench->random, bench->workload->scores / 10 + 1)) *
                                 bench->workload->unit * (i % 2 ? 1 : -1);
        }
        zset_prefetch(&bench->context, hints, batched ? ZSET_BATCH : 0);
        for (unsigned i = 0; i < ZSET_BATCH; i++)
            perform(bench, &hints[i]);
    }
    report_time(what, start, count);
}

/* Adds or removes every member, in a scattered order. */
static void time_all_members(struct bench *bench, const char *what, int kind)
{
    double start = cpu_ns(), before = start, longest = 0;
    for (size_t done = 0; done < bench->members; done += ZSET_BATCH) {
        struct zset_hint hints[ZSET_BATCH];
        for (unsigned i = 0; i < ZSET_BATCH; i++)
            hints[i] = operation(bench, i, (done + i) * 2654435761U % bench->members, kind);
        zset_prefetch(&bench->context, hints, ZSET_BATCH);
        for (unsigned i = 0; i < ZSET_BATCH; i++)
            perform(bench, &hints[i]);
        if (done % 64 == 0) {
            double now = cpu_ns();
            longest = fmax(longest, now - before);
            before = now;
        }
    }
    report_time(what, start, bench->members);
    printf("  %-28s %8.2f ms\n", "  slowest 64 in a row", longest / 1e6);
}

static void time_counts(struct bench *bench, const char *what, bool batched)
{
    double start = cpu_ns();
    for (size_t done = 0; done < READS; done += ZSET_BATCH / 2) {
        struct zset_hint bounds[ZSET_BATCH];
        for (unsigned i = 0; i < ZSET_BATCH; i++)
            bounds[i] = (struct zset_hint){&bench->sets[(done + i / 2) % bench->set_count],
                                           ZSET_HINT_COUNT, .score = some_bound(bench)};
        zset_prefetch(&bench->context, bounds, batched ? ZSET_BATCH : 0);
        for (unsigned i = 0; i < ZSET_BATCH; i += 2) {
            struct zset_range range = {.by = ZSET_BY_SCORE};
            range.score.min.score = fmin(bounds[i].score, bounds[i + 1].score);
            range.score.max.score = fmax(bounds[i].score, bounds[i + 1].score);
            bench->checksum += zset_resolve(bounds[i].set, &range, NULL).count;
        }
    }
    report_time(what, start, READS);
}

static void time_ranges(struct bench *bench)
{
    time_counts(bench, "count by score", false);
    time_counts(bench, "count by score, batched", true);
    double start = cpu_ns();
    for (size_t i = 0; i < READS / 10; i++)
        read_range(bench, &bench->sets[i % bench->set_count],
                   (struct zset_range){.rank = {0, 99}, .reverse = true});
    report_time("top 100", start, READS / 10);
}

static void count_visit(void *checksum, const struct zset_entry *entry)
{
    *(size_t *)checksum += entry->size;
}

static void time_whole_set(struct bench *bench)
{
    const struct zset *set = bench->sets;
    double start = cpu_ns();
    uint64_t position = 0;
    do
        position = zset_scan(set, position, 100, count_visit, &bench->checksum);
    while (position != 0);
    report_time("scan, a member", start, bench->members);

    start = cpu_ns();
    struct zset built;
    struct zset_builder builder = zset_build_start(&bench->context, ZSET_TIES_BY_MEMBER);
    struct zset_cursor cursor = zset_walk(set, (struct zset_interval){0, zset_size(set)}, false);
    for (struct zset_entry entry; zset_next(&cursor, &entry);)
        zset_build_add(&builder, entry.member, entry.size, entry.score);
    if (!zset_build_finish(&builder, &built))
        abort();
    report_time("build, a member", start, bench->members);

    start = cpu_ns();
    zset_remove_interval(&bench->context, &built, (struct zset_interval){1, bench->members / 2});
    report_time("range removal, a member", start, bench->members / 2);
    zset_free(zset_detach(&bench->context, &built));
}

static void run(const struct workload *workload, size_t members)
{
    struct bench bench = {.workload = workload, .members = members, .clock = 1.7e12};
    bench.context =
        (struct zset_context){.seed = 1, .packed_max_members = 128, .packed_max_member_size = 64};
    memset(bench.names, 'p', sizeof bench.names);
    printf("%s: %zu members of %u bytes\n", workload->name, members, workload->member_size);
    bench.baseline = resident_bytes();
    bench.set_count = workload->small_sets ? (members + SMALL_SET - 1) / SMALL_SET : 1;
    struct zset *sets = bench.sets = calloc(bench.set_count, sizeof *sets);

    time_all_members(&bench, "add, batched", ZSET_HINT_SET);
    report_memory(&bench, "memory");
    time_operations(&bench, "score", ZSET_HINT_SCORE, READS, false);
    time_operations(&bench, "score, batched", ZSET_HINT_SCORE, READS, true);
    time_operations(&bench, "rank", ZSET_HINT_RANK, READS, false);
    time_operations(&bench, "rank, batched", ZSET_HINT_RANK, READS, true);
    time_operations(&bench, "10 by score", ZSET_HINT_BOUND, READS, false);
    time_operations(&bench, "10 by score, batched", ZSET_HINT_BOUND, READS, true);
    time_ranges(&bench);
    time_operations(&bench, "increment", ZSET_HINT_INCREMENT, members / 4, false);
    time_operations(&bench, "increment, batched", ZSET_HINT_INCREMENT, members * 3 / 4, true);
    time_operations(&bench, "set score, batched", ZSET_HINT_SET, members, true);
    report_memory(&bench, "after 2 updates a member");
    if (!workload->small_sets)
        time_whole_set(&bench);
    time_all_members(&bench, "remove, batched", ZSET_HINT_REMOVE);
    report_memory(&bench, "when empty");
    assert(bench.context.bytes == 0 && bench.checksum > 0);
    free(sets);
}

int main(int argc, char **argv)
{
    size_t members = argc > 1 ? strtoull(argv[1], NULL, 10) : 1000000;
    bool ran = false;
    for (size_t i = 0; members >= 1000 && i < sizeof workloads / sizeof workloads[0]; i++) {
        if (argc > 2 && strcmp(argv[2], workloads[i].name) != 0)
            continue;
        int status = 1;
        if (fork() == 0) {
            run(&workloads[i], members);
            return 0;
        }
        if (wait(&status) < 0 || status != 0)
            return 1;
        ran = true;
    }
    if (!ran)
        (void)fprintf(stderr, "usage: zset_bench [MEMBERS, at least 1000 [integers | fractions | "
                              "ties | timestamps | prefixes | long | small]]\n");
    return ran ? 0 : 2;
}
