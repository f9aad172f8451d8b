/* The counter: each read lies within the bounds that the additions set, and while nothing is
 * subtracted, no read is below one that ended before it began. */
#include <inttypes.h>

#include "cluster-tests/checker/ledger.h"
#include "cluster-tests/checker/model.h"

enum {
    ADD,
    READ,
};

static const struct function FUNCTIONS[] = {
    [ADD] = {":add", "i", "_", "whole-number"},
    [READ] = {":read", "0", "?i", "nil -> whole-number"},
    {0},
};

/* What was known when a read began. */
struct start {
    struct bounds bounds;
    const struct operation *highest_read;
    const struct operation *last_add;
};

struct counter {
    struct ledger ledger;
    const struct operation *highest_read;
    const struct operation *last_add; /* to be acknowledged */
};

static bool judge_read(const struct counter *counter, const struct operation *read,
                       const struct start *start, struct finding *finding)
{
    int64_t value = edn_whole(read->result);
    struct bounds bounds = ledger_end_read(&counter->ledger, start->bounds);
    const struct operation *earlier = start->highest_read;
    if (earlier != NULL && counter->ledger.invoked[0] == 0 && value < edn_whole(earlier->result)) {
        finding_set(finding, VERDICT_INVALID, "the counter went back from %" PRId64 " to %" PRId64,
                    edn_whole(earlier->result), value);
    } else if (value < bounds.low || value > bounds.high) {
        finding_set(finding, VERDICT_INVALID,
                    "a read gave %" PRId64 ", but the additions allow only %.0Lf to %.0Lf", value,
                    (long double)bounds.low, (long double)bounds.high);
        finding_cite(finding, start->last_add);
    } else {
        return true;
    }
    finding_cite(finding, earlier);
    finding_cite(finding, read);
    return false;
}

static void check(const struct object *object, struct table *scratch, struct finding *finding)
{
    struct counter counter = {0};
    struct start *starts = table_allocate(scratch, object->count * sizeof *starts);
    for (const struct event *event = object_events(object, scratch); event->operation; event++) {
        const struct operation *operation = event->operation;
        struct start *start = &starts[operation - object->operations];
        if (operation->function == ADD) {
            ledger_record(&counter.ledger, edn_whole(operation->argument), event->is_completion);
            counter.last_add = event->is_completion ? operation : counter.last_add;
        } else if (!event->is_completion) {
            *start = (struct start){ledger_begin_read(&counter.ledger), counter.highest_read,
                                    counter.last_add};
        } else if (!judge_read(&counter, operation, start, finding)) {
            return;
        } else if (counter.highest_read == NULL ||
                   edn_whole(operation->result) >= edn_whole(counter.highest_read->result)) {
            counter.highest_read = operation;
        }
    }
    if (counter.highest_read == NULL)
        finding_set(finding, VERDICT_UNDECIDED, "the counter was never read");
}

const struct model COUNTER_MODEL = {"counter", FUNCTIONS, check, 0};
