#include "cluster-tests/checker/stale.h"

enum scope {
    SCOPE_FINAL,
    SCOPE_PROCESS,
    SCOPE_NODE,
    SCOPE_BOUND,
};

struct view {
    enum scope scope;
    const struct edn *owner; /* the process or the node */
};

struct trial {
    const struct model *model;
    const struct object *object;
    uint64_t staleness_ns;
    struct budget *budget;
    struct operation *copies;           /* the view that is being judged */
    const struct operation **originals; /* of each copy */
    struct finding finding;
};

static bool is_read(const struct function *function)
{
    return strcmp(function->name, ":read") == 0;
}

static bool may_be_stale(const struct trial *trial, const struct operation *operation)
{
    return is_read(&trial->model->functions[operation->function]) && !operation->is_final;
}

static const struct edn *owner_of(const struct operation *operation, enum scope scope)
{
    return scope == SCOPE_PROCESS ? operation->process : operation->node;
}

/* Changes the operation to what the view makes of it, and says whether the view has it at all. */
static bool project(const struct trial *trial, struct view view, struct operation *operation)
{
    if (view.scope == SCOPE_FINAL)
        return !may_be_stale(trial, operation);
    if (view.scope == SCOPE_BOUND) {
        /* Even and odd, so that operations which meet at one instant overlap. */
        operation->invoked = 2 * operation->invoked_ns;
        if (operation->completed != NEVER)
            operation->completed = 2 * (operation->completed_ns + trial->staleness_ns) + 1;
        return true;
    }
    bool is_own = owner_of(operation, view.scope) == view.owner;
    if (is_read(&trial->model->functions[operation->function]))
        return is_own;
    if (operation->outcome == OUTCOME_OK && !(is_own && view.scope == SCOPE_PROCESS)) {
        operation->outcome = OUTCOME_UNKNOWN;
        operation->completed = NEVER;
        operation->result = NULL;
    }
    return true;
}

static void name_view(const struct trial *trial, struct view view, struct finding *finding)
{
    struct finding bare = *finding;
    if (view.scope == SCOPE_BOUND)
        finding_set(finding, bare.verdict, "beyond the bound of %g ms: %s",
                    (double)trial->staleness_ns / 1e6, bare.reason);
    else if (view.scope != SCOPE_FINAL)
        finding_set(finding, bare.verdict, "as %s %s saw it: %s",
                    view.scope == SCOPE_PROCESS ? "process" : "node", edn_show(view.owner).text,
                    bare.reason);
}

/* Keeps the worst finding. Only the final view's caveats say anything of the history. */
static void judge_view(struct trial *trial, struct view view)
{
    if (trial->finding.verdict == VERDICT_INVALID)
        return;
    struct object seen = {trial->copies, 0};
    for (size_t i = 0; i < trial->object->count; i++) {
        trial->originals[seen.count] = &trial->object->operations[i];
        trial->copies[seen.count] = trial->object->operations[i];
        seen.count += project(trial, view, &trial->copies[seen.count]);
    }
    struct finding finding = model_judge(trial->model, &seen, *trial->budget);
    if (finding.verdict == VERDICT_VALID && view.scope != SCOPE_FINAL)
        return;
    for (size_t i = 0; i < finding.witness_count; i++)
        finding.witness[i] = trial->originals[finding.witness[i] - trial->copies];
    name_view(trial, view, &finding);
    trial->finding = finding;
}

/* Judges the view of each process, or each node, that has a stale read to its name. */
static void judge_owners(struct trial *trial, enum scope scope)
{
    struct table judged = {.budget = trial->budget, .payload_size = sizeof(uint64_t)};
    for (size_t i = 0; i < trial->object->count && trial->finding.verdict != VERDICT_INVALID; i++) {
        const struct operation *operation = &trial->object->operations[i];
        const struct edn *owner = owner_of(operation, scope);
        if (owner == NULL || operation->outcome != OUTCOME_OK || !may_be_stale(trial, operation))
            continue;
        uint64_t *reads = table_intern(&judged, &owner, sizeof(void *));
        if ((*reads)++ > 0)
            continue;
        const char *shortage = budget_shortage(trial->budget);
        if (shortage != NULL) {
            trial->finding = (struct finding){0};
            finding_set(&trial->finding, VERDICT_UNDECIDED, "%s", shortage);
            break;
        }
        judge_view(trial, (struct view){scope, owner});
    }
    table_release(&judged);
}

struct finding stale_judge(const struct model *model, const struct object *object,
                           uint64_t staleness_ns, struct budget budget)
{
    struct table arena = {.budget = &budget};
    struct trial trial = {
        .model = model,
        .object = object,
        .staleness_ns = staleness_ns,
        .budget = &budget,
        .copies = table_allocate(&arena, object->count * sizeof(struct operation)),
        .originals = table_allocate(&arena, object->count * sizeof(void *)),
    };
    judge_view(&trial, (struct view){.scope = SCOPE_FINAL});
    judge_owners(&trial, SCOPE_PROCESS);
    judge_owners(&trial, SCOPE_NODE);
    if (staleness_ns != STALENESS_UNBOUNDED)
        judge_view(&trial, (struct view){.scope = SCOPE_BOUND});
    table_release(&arena);
    return trial.finding;
}

bool stale_can_judge(const struct model *model, const struct history *history,
                     uint64_t staleness_ns, struct error *error)
{
    const struct function *function = model->functions;
    while (function->name != NULL && !is_read(function))
        function++;
    if (function->name == NULL)
        return error_set(error, 0, "the %s model has no :read that could be stale", model->name);
    return staleness_ns == STALENESS_UNBOUNDED || history->untimed_line == 0 ||
           error_set(error, 0,
                     "line %zu: a bound needs a :time in nanoseconds, from 0 and never going back",
                     history->untimed_line);
}
