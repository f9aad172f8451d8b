/* The grow-only set. An element is *known* once its addition is acknowledged or a read returns it.
 * A read holds all that were known when it began, and only what was being added when it ended. */
#include "cluster-tests/checker/model.h"

enum {
    ADD,
    READ,
};

static const struct function FUNCTIONS[] = {
    [ADD] = {":add", "_", "_", "element"},
    [READ] = {":read", "0", "c", "nil -> #{element ...}"},
    {0},
};

struct element {
    const struct operation *add;      /* the first that did not fail, or else one that did */
    const struct operation *known_by; /* or NULL */
    const struct operation *last_read;
    struct element *next_known;
    const struct edn *value;
};

struct set {
    struct table *elements;
    struct element *known; /* in the order that they became so */
    struct element **known_end;
    const struct operation *final_read; /* the last to begin */
};

static struct element *find(struct set *set, const struct edn *value)
{
    return table_intern(set->elements, &value, sizeof(void *));
}

static void learn(struct set *set, struct element *element, const struct operation *source)
{
    if (element->known_by != NULL)
        return;
    element->known_by = source;
    *set->known_end = element;
    set->known_end = &element->next_known;
}

static const char *objection_to(const struct element *element, const struct operation *read)
{
    if (element->last_read == read)
        return "twice";
    if (element->add == NULL)
        return "although it was never added";
    if (element->add->outcome == OUTCOME_FAILED)
        return "although its addition failed";
    return element->add->invoked > read->completed ? "before it was added" : NULL;
}

static bool judge_present(struct set *set, const struct operation *read, struct finding *finding)
{
    for (size_t i = 0; i < read->result->count; i++) {
        struct element *element = find(set, read->result->items[i]);
        const char *objection = objection_to(element, read);
        if (objection != NULL) {
            finding_cite(finding, element->add);
            finding_cite(finding, read);
            return finding_set(finding, VERDICT_INVALID, "a read has %s %s",
                               edn_show(element->value).text, objection);
        }
        element->last_read = read;
        learn(set, element, read);
    }
    return true;
}

static bool has(const struct operation *read, const struct edn *value)
{
    for (size_t i = 0; i < read->result->count; i++) {
        if (read->result->items[i] == value)
            return true;
    }
    return false;
}

static bool judge_absent(const struct set *set, const struct operation *read,
                         struct finding *finding)
{
    const struct element *first = NULL;
    size_t missing = 0;
    for (const struct element *element = set->known;
         element != NULL && element->known_by->completed < read->invoked;
         element = element->next_known) {
        if (element->last_read == read)
            continue;
        if (missing++ == 0) {
            first = element;
            finding_cite(finding, read);
            finding_cite(finding, element->add);
        }
        if (missing <= WITNESS_LIMIT / 2)
            finding_cite(finding, element->known_by);
    }
    return first == NULL ||
           finding_set(finding, VERDICT_INVALID,
                       "%s: a read lacks %zu element%s acknowledged or read earlier, such as %s",
                       has(set->final_read, first->value) ? "stale" : "lost", missing,
                       missing == 1 ? "" : "s", edn_show(first->value).text);
}

static void survey(struct set *set, const struct object *object)
{
    for (size_t i = 0; i < object->count; i++) {
        const struct operation *operation = &object->operations[i];
        if (operation->function == ADD) {
            struct element *element = find(set, operation->argument);
            if (element->add == NULL || element->add->outcome == OUTCOME_FAILED)
                element->add = operation;
        } else if (operation->outcome == OUTCOME_OK) {
            set->final_read = operation;
        }
    }
}

static void check(const struct object *object, struct table *elements, struct finding *finding)
{
    struct set set = {.elements = elements, .known_end = &set.known};
    survey(&set, object);
    if (set.final_read == NULL) {
        finding_set(finding, VERDICT_UNDECIDED, "the set was never read");
        return;
    }
    size_t unread = 0;
    for (const struct event *event = object_events(object, elements); event->operation; event++) {
        const struct operation *operation = event->operation;
        if (!event->is_completion)
            continue;
        if (operation->function == ADD) {
            learn(&set, find(&set, operation->argument), operation);
            unread += operation->completed > set.final_read->invoked;
        } else if (!judge_present(&set, operation, finding) ||
                   !judge_absent(&set, operation, finding)) {
            return;
        }
    }
    if (unread > 0)
        finding_set(finding, VERDICT_VALID, "no read follows %zu of the additions", unread);
}

const struct model SET_MODEL = {"set", FUNCTIONS, check, offsetof(struct element, value)};
