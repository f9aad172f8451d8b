#include "cluster-tests/checker/history.h"

#include <stdlib.h>

#include "cluster-tests/checker/edn_reader.h"
#include "cluster-tests/checker/shape.h"
#include "proto/base/memory.h"

struct pairing {
    const struct function *functions;
    const struct edn *nil;
    struct buffer operations;
    struct table processes; /* to the open operation's index + 1, or 0 */
    size_t time;
    uint64_t time_ns;
    size_t line;
    size_t untimed_line;
    struct error *error;
};

static bool find_function(struct pairing *pairing, const struct edn *name, size_t *index)
{
    const struct function *functions = pairing->functions;
    for (*index = 0; functions[*index].name != NULL; ++*index) {
        if (edn_is_keyword(name, functions[*index].name))
            return true;
    }
    struct buffer names = {0};
    for (size_t i = 0; functions[i].name != NULL; i++)
        buffer_printf(&names, " %s", functions[i].name);
    error_set(pairing->error, 0, "unknown :f %s; this model has%s", edn_show(name).text,
              names.data);
    buffer_release(&names);
    return false;
}

static bool complete(struct pairing *pairing, struct operation *open, const struct operation *event,
                     const struct edn *type)
{
    if (event->function != open->function || (event->key != NULL && event->key != open->key))
        return error_set(pairing->error, 0,
                         "its :f or :key differs from the invocation on line %zu",
                         open->invocation_line);
    open->completion_line = pairing->line;
    if (edn_is_keyword(type, ":info"))
        return true;
    open->completed = pairing->time;
    open->completed_ns = pairing->time_ns;
    open->outcome = edn_is_keyword(type, ":ok") ? OUTCOME_OK : OUTCOME_FAILED;
    open->result = open->outcome == OUTCOME_OK ? event->argument : NULL;
    return true;
}

static bool pair_event(struct pairing *pairing, const struct operation *event,
                       const struct edn *type)
{
    struct operation *operations = (struct operation *)pairing->operations.data;
    size_t *open = table_intern(&pairing->processes, &event->process, sizeof(void *));
    if (edn_is_keyword(type, ":invoke")) {
        if (*open != 0)
            return error_set(pairing->error, 0, "process %s has not completed line %zu",
                             edn_show(event->process).text, operations[*open - 1].invocation_line);
        buffer_append(&pairing->operations, event, sizeof *event);
        pairing->processes.budget->used_bytes += sizeof *event;
        *open = pairing->operations.size / sizeof *event;
        return true;
    }
    if (!edn_is_keyword(type, ":ok") && !edn_is_keyword(type, ":fail") &&
        !edn_is_keyword(type, ":info"))
        return error_set(pairing->error, 0, ":type is %s, not :invoke, :ok, :fail or :info",
                         edn_show(type).text);
    if (*open == 0)
        return error_set(pairing->error, 0, "process %s completes what it has not invoked",
                         edn_show(event->process).text);
    size_t index = *open - 1;
    *open = 0;
    return complete(pairing, &operations[index], event, type);
}

static uint64_t take_time(struct pairing *pairing, const struct edn *time)
{
    const int64_t latest_ns = INT64_MAX / 2; /* leaves room to add a bound, and to double */
    if (time != NULL && time->kind == EDN_INTEGER && time->integer >= (int64_t)pairing->time_ns &&
        time->integer <= latest_ns)
        pairing->time_ns = (uint64_t)time->integer;
    else if (pairing->untimed_line == 0)
        pairing->untimed_line = pairing->line;
    return pairing->time_ns;
}

static bool take_record(struct pairing *pairing, const struct edn *record)
{
    while (record->kind == EDN_TAGGED)
        record = record->items[1];
    if (record->kind != EDN_MAP)
        return error_set(pairing->error, 0, "expected an operation's map, found %s",
                         edn_show(record).text);
    const struct edn *process = edn_get(record, ":process");
    const struct edn *type = edn_get(record, ":type");
    const struct edn *name = edn_get(record, ":f");
    const struct edn *value = edn_get(record, ":value");
    if (process != NULL && edn_is_keyword(process, ":nemesis"))
        return true;
    if (process == NULL || type == NULL || name == NULL)
        return error_set(pairing->error, 0, "an operation needs :process, :type and :f, found %s",
                         edn_show(record).text);
    const struct edn *final = edn_get(record, ":final?");
    struct operation event = {
        .process = process,
        .node = edn_get(record, ":node"),
        .key = edn_get(record, ":key"),
        .argument = value != NULL ? value : pairing->nil,
        .invoked = ++pairing->time,
        .completed = NEVER,
        .invoked_ns = take_time(pairing, edn_get(record, ":time")),
        .is_final = final != NULL && final->kind == EDN_BOOLEAN && final->integer == 1,
        .invocation_line = pairing->line,
    };
    return find_function(pairing, name, &event.function) && pair_event(pairing, &event, type);
}

static bool read_operations(struct history *history, struct slice text,
                            const struct function *functions, struct error *error)
{
    struct edn_reader reader = edn_reader_make(&history->store, text, error);
    struct pairing pairing = {
        .functions = functions,
        .nil = edn_make(&history->store, &(struct edn){.kind = EDN_NIL}, (struct slice){0}),
        .processes = {.budget = history->store.table.budget, .payload_size = sizeof(size_t)},
        .error = error,
    };
    const struct edn *record = NULL;
    bool ok = true;
    while (ok && (ok = edn_read_record(&reader, &record, &pairing.line)) && record != NULL)
        ok = take_record(&pairing, record) || error_wrap(error, "line %zu", pairing.line);
    history->operations = (struct operation *)pairing.operations.data;
    history->count = pairing.operations.size / sizeof(struct operation);
    history->untimed_line = pairing.untimed_line;
    table_release(&pairing.processes);
    edn_reader_release(&reader);
    return ok;
}

/* Whether the values are jepsen.independent's [key value]: all invocations can be read that way,
 * and not merely because they take any value. */
static bool has_tuples(const struct history *history, const struct function *functions)
{
    bool evident = false;
    for (size_t i = 0; i < history->count; i++) {
        const struct operation *operation = &history->operations[i];
        const char *shape = functions[operation->function].argument;
        if (operation->key != NULL || !shape_matches("[__]", operation->argument, NULL) ||
            !shape_matches(shape, operation->argument->items[1], NULL))
            return false;
        evident |= *shape != '_';
    }
    return evident;
}

static bool split_tuple(struct operation *operation, struct error *error)
{
    const struct edn *result = operation->result;
    if (result != NULL && !shape_matches("[=_]", result, operation->argument))
        return error_set(error, 0, "line %zu: expected [%s value], found %s",
                         operation->completion_line, edn_show(operation->argument->items[0]).text,
                         edn_show(result).text);
    operation->key = operation->argument->items[0];
    operation->argument = operation->argument->items[1];
    operation->result = result != NULL ? result->items[1] : NULL;
    return true;
}

static bool check_shapes(const struct operation *operation, const struct function *function,
                         struct error *error)
{
    bool invoked_well = shape_matches(function->argument, operation->argument, NULL);
    if (invoked_well && (operation->result == NULL ||
                         shape_matches(function->result, operation->result, operation->argument)))
        return true;
    return error_set(error, 0, "line %zu: the :value %s does not fit %s %s",
                     invoked_well ? operation->completion_line : operation->invocation_line,
                     edn_show(invoked_well ? operation->result : operation->argument).text,
                     function->name, function->usage);
}

static int by_key_then_time(const void *a, const void *b)
{
    const struct operation *first = a;
    const struct operation *second = b;
    uint64_t first_key = first->key != NULL ? first->key->serial : 0;
    uint64_t second_key = second->key != NULL ? second->key->serial : 0;
    if (first_key != second_key)
        return first_key < second_key ? -1 : 1;
    return (first->invoked > second->invoked) - (first->invoked < second->invoked);
}

static void group_by_key(struct history *history)
{
    struct operation *operations = history->operations;
    qsort(operations, history->count, sizeof *operations, by_key_then_time);
    history->objects = must_calloc(history->count, sizeof(struct object));
    for (size_t i = 0; i < history->count; i++) {
        if (i == 0 || operations[i].key != operations[i - 1].key)
            history->objects[history->object_count++].operations = &operations[i];
        history->objects[history->object_count - 1].count++;
    }
}

bool history_read(struct history *history, struct slice text, const struct function *functions,
                  struct budget *budget, struct error *error)
{
    *history = (struct history){.store = edn_store_make(budget)};
    if (!read_operations(history, text, functions, error))
        return false;
    bool tuples = has_tuples(history, functions);
    for (size_t i = 0; i < history->count; i++) {
        struct operation *operation = &history->operations[i];
        if ((tuples && !split_tuple(operation, error)) ||
            !check_shapes(operation, &functions[operation->function], error))
            return false;
    }
    if (history->count > 0)
        group_by_key(history);
    return true;
}

void history_release(struct history *history)
{
    history->store.table.budget->used_bytes -= history->count * sizeof(struct operation);
    edn_store_release(&history->store);
    free(history->operations);
    free(history->objects);
}

static size_t event_time(const struct event *event)
{
    return event->is_completion ? event->operation->completed : event->operation->invoked;
}

static int by_time(const void *a, const void *b)
{
    return (event_time(a) > event_time(b)) - (event_time(a) < event_time(b));
}

const struct event *object_events(const struct object *object, struct table *arena)
{
    struct event *events = table_allocate(arena, (2 * object->count + 1) * sizeof *events);
    size_t count = 0;
    for (size_t i = 0; i < object->count; i++) {
        const struct operation *operation = &object->operations[i];
        if (operation->outcome != OUTCOME_FAILED)
            events[count++] = (struct event){operation, false};
        if (operation->outcome == OUTCOME_OK)
            events[count++] = (struct event){operation, true};
    }
    qsort(events, count, sizeof *events, by_time);
    return events;
}

size_t object_count_outcome(struct object object, enum outcome outcome)
{
    size_t count = 0;
    for (size_t i = 0; i < object.count; i++)
        count += object.operations[i].outcome == outcome;
    return count;
}
