/* The queue, in any order of delivery: an element comes out at most once, only if it went in, and
 * by the end of the last drain, unless a dequeue with an unknown outcome may have taken it. */
#include "cluster-tests/checker/model.h"

enum {
    ENQUEUE,
    DEQUEUE,
    DRAIN,
};

static const struct function FUNCTIONS[] = {
    [ENQUEUE] = {":enqueue", "_", "_", "element"},
    [DEQUEUE] = {":dequeue", "0", "_", "nil -> element-or-nil"},
    [DRAIN] = {":drain", "0", "c", "nil -> [element ...]"},
    {0},
};

struct element {
    const struct operation *enqueue;
    const struct operation *taken_by;
};

static struct element *find(struct table *elements, const struct edn *value)
{
    return table_intern(elements, &value, sizeof(void *));
}

static bool note_enqueue(struct table *elements, const struct operation *enqueue,
                         struct finding *finding)
{
    struct element *element = find(elements, enqueue->argument);
    if (element->enqueue == NULL || element->enqueue->outcome == OUTCOME_FAILED) {
        element->enqueue = enqueue;
        return true;
    }
    return enqueue->outcome == OUTCOME_FAILED ||
           finding_set(finding, VERDICT_UNDECIDED,
                       "lines %zu and %zu both enqueue %s, but elements must be unique",
                       element->enqueue->invocation_line, enqueue->invocation_line,
                       edn_show(enqueue->argument).text);
}

static const char *objection_to(const struct element *element, const struct operation *taker)
{
    if (element->enqueue == NULL)
        return "although it was never enqueued";
    if (element->enqueue->outcome == OUTCOME_FAILED)
        return "although its enqueue failed";
    if (element->enqueue->invoked > taker->completed)
        return "before it was enqueued";
    return element->taken_by != NULL ? "twice" : NULL;
}

static bool judge_taken(struct table *elements, const struct operation *taker,
                        struct finding *finding)
{
    bool drain = taker->function == DRAIN;
    const struct edn *const *values = drain ? taker->result->items : &taker->result;
    size_t count = drain ? taker->result->count : taker->result->kind != EDN_NIL;
    for (size_t i = 0; i < count; i++) {
        struct element *element = find(elements, values[i]);
        const char *objection = objection_to(element, taker);
        if (objection != NULL) {
            finding_cite(finding, element->enqueue);
            finding_cite(finding, element->taken_by);
            finding_cite(finding, taker);
            return finding_set(finding, VERDICT_INVALID, "%s came out %s", edn_show(values[i]).text,
                               objection);
        }
        element->taken_by = taker;
    }
    return true;
}

/* `drain` is the last to begin of those that succeeded, or NULL. */
static void judge_losses(const struct object *object, struct table *elements,
                         const struct operation *drain, struct finding *finding)
{
    struct finding loss = {0};
    size_t missing = 0;
    size_t undrained = 0;
    size_t excuses = 0;
    bool unknown_drain = false;
    finding_cite(&loss, drain);
    for (size_t i = 0; i < object->count; i++) {
        const struct operation *operation = &object->operations[i];
        if (operation->function != ENQUEUE) {
            bool may_have_taken = operation->outcome == OUTCOME_UNKNOWN && drain != NULL &&
                                  operation->invoked < drain->completed;
            excuses += may_have_taken && operation->function == DEQUEUE;
            unknown_drain |= may_have_taken && operation->function == DRAIN;
        } else if (operation->outcome == OUTCOME_OK &&
                   find(elements, operation->argument)->taken_by == NULL) {
            bool drained = drain != NULL && operation->completed < drain->invoked;
            ++*(drained ? &missing : &undrained);
            finding_cite(&loss, drained ? operation : NULL);
        }
    }
    if (missing > excuses && unknown_drain) {
        finding_set(finding, VERDICT_UNDECIDED,
                    "%zu elements never came out, but a drain's outcome is unknown", missing);
    } else if (missing > excuses) {
        *finding = loss;
        finding_set(finding, VERDICT_INVALID,
                    "lost: %zu of the acknowledged elements never came out, and dequeues with "
                    "unknown outcomes explain at most %zu",
                    missing, excuses);
    } else if (undrained > 0) {
        finding_set(finding, drain != NULL ? VERDICT_VALID : VERDICT_UNDECIDED,
                    "no drain follows %zu of the elements that never came out", undrained);
    }
}

static void check(const struct object *object, struct table *elements, struct finding *finding)
{
    const struct operation *end = object->operations + object->count;
    const struct operation *drain = NULL;
    for (const struct operation *operation = object->operations; operation < end; operation++) {
        if (operation->function == ENQUEUE && !note_enqueue(elements, operation, finding))
            return;
    }
    for (const struct operation *operation = object->operations; operation < end; operation++) {
        if (operation->function == ENQUEUE || operation->outcome != OUTCOME_OK)
            continue;
        if (!judge_taken(elements, operation, finding))
            return;
        drain = operation->function == DRAIN ? operation : drain;
    }
    judge_losses(object, elements, drain, finding);
}

const struct model QUEUE_MODEL = {"queue", FUNCTIONS, check, sizeof(struct element)};
