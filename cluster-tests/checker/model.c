#include "cluster-tests/checker/model.h"

#include <stdio.h>

bool finding_set(struct finding *finding, enum verdict verdict, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(finding->reason, sizeof finding->reason, format, arguments);
    va_end(arguments);
    finding->verdict = verdict;
    return false;
}

void finding_cite(struct finding *finding, const struct operation *operation)
{
    if (operation == NULL || finding->witness_count == WITNESS_LIMIT)
        return;
    size_t at = 0;
    while (at < finding->witness_count && finding->witness[at]->invoked < operation->invoked)
        at++;
    if (at < finding->witness_count && finding->witness[at] == operation)
        return;
    for (size_t i = finding->witness_count++; i > at; i--)
        finding->witness[i] = finding->witness[i - 1];
    finding->witness[at] = operation;
}

struct finding model_judge(const struct model *model, const struct object *object,
                           struct budget budget)
{
    struct finding finding = {0};
    struct table scratch = {.budget = &budget, .payload_size = model->scratch_payload_size};
    if (object_count_outcome(*object, OUTCOME_OK) > 0)
        model->check(object, &scratch, &finding);
    table_release(&scratch);
    return finding;
}
