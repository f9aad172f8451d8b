/* Checking a history that is in memory. */
#pragma once

#include "cluster-tests/checker/report.h"

struct judgement {
    enum verdict verdict;
    size_t witness_count;
    char text[4096];
    char json[4096];
};

/* Asserts that the check gives back all the memory that it charged. */
struct judgement judge_within(const char *model, uint64_t staleness_ns, struct slice history,
                              double seconds, size_t megabytes);

static inline struct judgement judge(const char *model, struct slice history)
{
    return judge_within(model, 0, history, 60, 2048);
}
