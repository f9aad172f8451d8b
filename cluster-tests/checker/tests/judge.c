#include "cluster-tests/checker/tests/judge.h"

#include <assert.h>
#include <stdio.h>

struct judgement judge_within(const char *model, uint64_t staleness_ns, struct slice history,
                              double seconds, size_t megabytes)
{
    struct budget budget = {.deadline_s = budget_now_s() + seconds, .limit_bytes = megabytes << 20};
    struct check check;
    check_run(&check, check_find_model(model), staleness_ns, history, &budget);
    struct judgement judgement = {.verdict = check.finding.verdict,
                                  .witness_count = check.finding.witness_count};
    struct buffer out = {0};
    report_text(&out, &check);
    (void)snprintf(judgement.text, sizeof judgement.text, "%s", out.data);
    out.size = 0;
    report_json(&out, &check);
    (void)snprintf(judgement.json, sizeof judgement.json, "%s", out.data);
    buffer_release(&out);
    check_release(&check);
    assert(budget.used_bytes == 0);
    return judgement;
}
