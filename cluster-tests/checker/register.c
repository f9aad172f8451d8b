/* The compare-and-set register: one cell, which holds the serial of a value. */
#include "cluster-tests/checker/linearize.h"

enum {
    READ,
    WRITE,
    CAS,
};

static const struct function FUNCTIONS[] = {
    [READ] = {":read", "a", "_", "nil -> value"},
    [WRITE] = {":write", "_", "?=", "value -> the same"},
    [CAS] = {":cas", "[__]", "?=", "[old new] -> the same"},
    {0},
};

struct effect {
    uint64_t needs; /* unless the call is blind */
    uint64_t leaves;
};

static uint64_t cell_of(const struct edn *value)
{
    return value->kind == EDN_NIL ? CELL_EMPTY : value->serial;
}

static struct effect effect_of(const struct operation *operation)
{
    const struct edn *argument = operation->argument;
    if (operation->function == READ)
        return (struct effect){cell_of(operation->result), cell_of(operation->result)};
    if (operation->function == WRITE)
        return (struct effect){CELL_UNKNOWN, cell_of(argument)};
    return (struct effect){cell_of(argument->items[0]), cell_of(argument->items[1])};
}

static bool step(const struct call *call, uint64_t *cell)
{
    const struct effect *effect = call->detail;
    if (!call->blind && *cell != effect->needs && *cell != CELL_UNKNOWN)
        return false;
    *cell = effect->leaves;
    return true;
}

static bool feeds(const struct call *writer, const struct call *observer)
{
    const struct effect *written = writer->detail;
    const struct effect *observed = observer->detail;
    return written->leaves == observed->needs;
}

static void check(const struct object *object, struct table *scratch, struct finding *finding)
{
    static const struct semantics SEMANTICS = {.step = step, .feeds = feeds};
    struct call *calls = table_allocate(scratch, object->count * sizeof *calls);
    size_t count = 0;
    for (size_t i = 0; i < object->count; i++) {
        const struct operation *operation = &object->operations[i];
        if (operation->outcome == OUTCOME_FAILED ||
            (operation->outcome == OUTCOME_UNKNOWN && operation->function == READ))
            continue;
        struct effect *effect = table_allocate(scratch, sizeof *effect);
        *effect = effect_of(operation);
        calls[count++] = (struct call){.operation = operation,
                                       .read_only = effect->needs == effect->leaves,
                                       .blind = operation->function == WRITE,
                                       .detail = effect};
    }
    linearize(&SEMANTICS, 1, calls, count, scratch->budget, finding);
}

const struct model REGISTER_MODEL = {"cas-register", FUNCTIONS, check, 0};
