#include "cluster-tests/checker/report.h"

#include <stdlib.h>

static const char *const VERDICTS[] = {"valid", "invalid", "undecided"};

static void write_operation(struct buffer *out, const struct model *model,
                            const struct operation *operation)
{
    if (operation->completion_line != 0)
        buffer_printf(out, "  lines %zu-%zu", operation->invocation_line,
                      operation->completion_line);
    else
        buffer_printf(out, "  line %zu", operation->invocation_line);
    buffer_printf(out, ": process %s %s %s", edn_show(operation->process).text,
                  model->functions[operation->function].name, edn_show(operation->argument).text);
    if (operation->outcome != OUTCOME_OK)
        buffer_printf(out, " (%s)", operation->outcome == OUTCOME_FAILED ? "failed" : "unknown");
    else if (operation->result != operation->argument || operation->result->kind == EDN_NIL)
        buffer_printf(out, " -> %s", edn_show(operation->result).text);
    buffer_printf(out, "\n");
}

void report_text(struct buffer *out, const struct check *check)
{
    const struct finding *finding = &check->finding;
    buffer_printf(out, "%s: %s\n", VERDICTS[finding->verdict], finding->reason);
    for (size_t i = 0; i < finding->witness_count; i++)
        write_operation(out, check->model, finding->witness[i]);
}

static int ascending(const void *a, const void *b)
{
    return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

static void write_witness_lines(struct buffer *out, const struct finding *finding)
{
    size_t lines[2 * WITNESS_LIMIT];
    size_t count = 0;
    for (size_t i = 0; i < finding->witness_count; i++) {
        lines[count++] = finding->witness[i]->invocation_line;
        lines[count++] = finding->witness[i]->completion_line;
    }
    qsort(lines, count, sizeof *lines, ascending);
    size_t previous = 0;
    for (size_t i = 0; i < count; previous = lines[i++]) {
        if (lines[i] != previous)
            buffer_printf(out, "%s%zu", previous != 0 ? ", " : "", lines[i]);
    }
}

void report_json(struct buffer *out, const struct check *check)
{
    buffer_printf(out, "{\"verdict\": \"%s\", \"reason\": \"", VERDICTS[check->finding.verdict]);
    /* A reason is printable ASCII, since it quotes input only through edn_show(). */
    for (const char *at = check->finding.reason; *at != '\0'; at++)
        buffer_printf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    buffer_printf(out, "\", \"operations\": %zu, \"witness\": [", check->history.count);
    write_witness_lines(out, &check->finding);
    buffer_printf(out, "]}\n");
}
