/* The sorted set: a cell for each member that the history names, which holds the bits of its score.
 * Cells are numbered in the byte order of their members, so their indexes break ties. It shares no
 * code with the sorted set that it is there to check. */
#include <math.h>
#include <stdlib.h>

#include "cluster-tests/checker/linearize.h"

enum {
    /* These write. */
    ADD,
    INCR,
    REMOVE,
    /* These too name a member. */
    SCORE,
    RANK,
    REVRANK,
    /* These do not. */
    RANGE,
    REVRANGE,
    COUNT,
    CARD,
};

static const char RANK_USAGE[] = "[\"member\"] -> [\"member\" rank-or-nil]";
static const char RANGE_USAGE[] = "[start stop] -> [start stop [[\"member\" score] ...]]";

static const struct function FUNCTIONS[] = {
    [ADD] = {":add", "[sn]", "[==b]", "[\"member\" score] -> [\"member\" score added?]"},
    [INCR] = {":incr", "[sn]", "[==n]", "[\"member\" delta] -> [\"member\" delta new-score]"},
    [REMOVE] = {":remove", "[s]", "[=b]", "[\"member\"] -> [\"member\" removed?]"},
    [SCORE] = {":score", "[s]", "[=?n]", "[\"member\"] -> [\"member\" score-or-nil]"},
    [RANK] = {":rank", "[s]", "[=?i]", RANK_USAGE},
    [REVRANK] = {":revrank", "[s]", "[=?i]", RANK_USAGE},
    [RANGE] = {":range", "[ii]", "[==*[sn]]", RANGE_USAGE},
    [REVRANGE] = {":revrange", "[ii]", "[==*[sn]]", RANGE_USAGE},
    [COUNT] = {":count", "[nn]", "[==i]", "[min max] -> [min max n]"},
    [CARD] = {":card", "?[]", "[i]", "[] -> [n]"},
    {0},
};

struct member {
    size_t cell;
    const struct edn *name;
};

struct entry {
    size_t cell;
    double score;
};

/* A call's detail: the member that it names, or those that its range lists. */
struct entries {
    size_t count;
    struct entry items[];
};

/* How many members pass some test: `sure` do, and `unknown` more may. */
struct tally {
    int64_t sure;
    int64_t unknown;
};

static uint64_t cell_of(double score)
{
    uint64_t bits;
    score = score == 0 ? 0 : score; /* -0 is 0 */
    memcpy(&bits, &score, sizeof bits);
    return bits;
}

static double score_of(uint64_t cell)
{
    double score;
    memcpy(&score, &cell, sizeof score);
    return score;
}

static bool has_score(uint64_t cell)
{
    return cell != CELL_EMPTY && cell != CELL_UNKNOWN;
}

static bool may_hold(uint64_t cell, uint64_t value)
{
    return cell == value || cell == CELL_UNKNOWN;
}

static bool may_be_present(uint64_t cell, bool present)
{
    return present ? cell != CELL_EMPTY : !has_score(cell);
}

/* The result that the completion appends, or NULL if the call crashed. */
static const struct edn *answer_of(const struct operation *operation)
{
    const struct edn *result = operation->result;
    return result != NULL ? result->items[result->count - 1] : NULL;
}

/* Calls on one member */

static bool increment(double delta, const struct edn *answer, uint64_t *cell)
{
    if (*cell != CELL_UNKNOWN) {
        double sum = (*cell == CELL_EMPTY ? 0 : score_of(*cell)) + delta;
        if (isnan(sum))
            return false;
        *cell = cell_of(sum);
    }
    if (answer == NULL)
        return true;
    bool fits = may_hold(*cell, cell_of(edn_number(answer)));
    *cell = cell_of(edn_number(answer));
    return fits;
}

static bool step(const struct call *call, uint64_t *cell)
{
    const struct operation *operation = call->operation;
    const struct edn *answer = answer_of(operation);
    uint64_t before = *cell;
    switch (operation->function) {
    case ADD:
        *cell = cell_of(edn_number(operation->argument->items[1]));
        return answer == NULL || may_be_present(before, !answer->integer);
    case INCR:
        return increment(edn_number(operation->argument->items[1]), answer, cell);
    case REMOVE:
        *cell = CELL_EMPTY;
        return answer == NULL || may_be_present(before, answer->integer);
    default: /* a score, or a rank of nil */
        return may_hold(before, answer->kind == EDN_NIL ? CELL_EMPTY : cell_of(edn_number(answer)));
    }
}

/* Calls on all members */

static bool precedes(struct entry a, struct entry b, bool reverse)
{
    if (a.score != b.score)
        return reverse ? a.score > b.score : a.score < b.score;
    return reverse ? a.cell > b.cell : a.cell < b.cell;
}

static bool tally_allows(struct tally tally, int64_t count)
{
    return count >= tally.sure && count <= tally.sure + tally.unknown;
}

static struct tally count_between(const uint64_t *cells, size_t count, double min, double max)
{
    struct tally tally = {0};
    for (size_t i = 0; i < count; i++) {
        tally.unknown += cells[i] == CELL_UNKNOWN;
        tally.sure += has_score(cells[i]) && score_of(cells[i]) >= min && score_of(cells[i]) <= max;
    }
    return tally;
}

static struct tally count_before(const uint64_t *cells, size_t count, struct entry entry,
                                 bool reverse)
{
    struct tally tally = {0};
    for (size_t i = 0; i < count; i++) {
        tally.unknown += cells[i] == CELL_UNKNOWN;
        tally.sure +=
            has_score(cells[i]) && precedes((struct entry){i, score_of(cells[i])}, entry, reverse);
    }
    return tally;
}

static bool rank_fits(const struct call *call, const uint64_t *cells, size_t count)
{
    size_t cell = ((const struct entries *)call->detail)->items[0].cell;
    int64_t rank = edn_whole(answer_of(call->operation));
    if (!has_score(cells[cell]))
        return cells[cell] == CELL_UNKNOWN && rank >= 0 && (size_t)rank < count;
    struct entry entry = {cell, score_of(cells[cell])};
    return tally_allows(count_before(cells, count, entry, call->operation->function == REVRANK),
                        rank);
}

/* Whether the ranks from `start` to `stop` can be those of `listed` members that have `before`
 * and `after` others around them, if up to `unknown` more may be anywhere. */
static bool bounds_fit(int64_t start, int64_t stop, int64_t before, int64_t listed, int64_t after,
                       int64_t unknown)
{
    if (unknown == 0) {
        int64_t size = before + listed + after;
        int64_t first = start >= 0 ? start : start > -size ? start + size : 0;
        int64_t last = stop < 0 ? stop + size : stop < size ? stop : size - 1;
        return listed == 0 ? first > last : first == before && last == before + listed - 1;
    }
    if (start < 0)
        return true;
    bool reaches_end = stop == -1 || (stop >= start && stop - start >= listed);
    if (listed == 0)
        return !reaches_end || before + after <= start;
    return tally_allows((struct tally){before, unknown}, start) && (!reaches_end || after == 0);
}

static bool range_fits(const struct call *call, const uint64_t *cells, size_t count)
{
    const struct entries *listed = call->detail;
    bool reverse = call->operation->function == REVRANGE;
    int64_t listed_unknown = 0;
    for (size_t i = 0; i < listed->count; i++) {
        struct entry entry = listed->items[i];
        if (!may_hold(cells[entry.cell], cell_of(entry.score)) ||
            (i > 0 && !precedes(listed->items[i - 1], entry, reverse)))
            return false;
        listed_unknown += cells[entry.cell] == CELL_UNKNOWN;
    }
    struct tally all = count_between(cells, count, -INFINITY, INFINITY);
    int64_t others = all.sure + listed_unknown - (int64_t)listed->count;
    int64_t before = others;
    int64_t after = 0;
    if (listed->count > 0) {
        before = count_before(cells, count, listed->items[0], reverse).sure;
        after = count_before(cells, count, listed->items[listed->count - 1], !reverse).sure;
    }
    const struct edn *const *bounds = call->operation->argument->items;
    return before + after == others &&
           bounds_fit(edn_whole(bounds[0]), edn_whole(bounds[1]), before, (int64_t)listed->count,
                      after, all.unknown - listed_unknown);
}

static bool view(const struct call *call, const uint64_t *cells, size_t count)
{
    const struct operation *operation = call->operation;
    if (operation->function <= REVRANK)
        return rank_fits(call, cells, count);
    if (operation->function <= REVRANGE)
        return range_fits(call, cells, count);
    bool bounded = operation->function == COUNT;
    double min = bounded ? edn_number(operation->argument->items[0]) : -INFINITY;
    double max = bounded ? edn_number(operation->argument->items[1]) : INFINITY;
    return tally_allows(count_between(cells, count, min, max), edn_whole(answer_of(operation)));
}

static bool feeds(const struct call *writer, const struct call *observer)
{
    return observer->cell == writer->cell || observer->cell == ALL_CELLS;
}

/* From operations to calls */

static struct member *find_member(struct table *members, const struct edn *name)
{
    return table_intern(members, &name, sizeof(void *));
}

static size_t count_entries(const struct operation *operation)
{
    if (operation->function <= REVRANK)
        return 1;
    return operation->function <= REVRANGE ? answer_of(operation)->count : 0;
}

/* A vector that starts with the member. */
static const struct edn *entry_at(const struct operation *operation, size_t index)
{
    return operation->function <= REVRANK ? operation->argument
                                          : answer_of(operation)->items[index];
}

static int by_name(const void *a, const void *b)
{
    struct slice first = edn_text((*(struct member *const *)a)->name);
    struct slice second = edn_text((*(struct member *const *)b)->name);
    int order =
        memcmp(first.data, second.data, first.size < second.size ? first.size : second.size);
    return order != 0 ? order : (first.size > second.size) - (first.size < second.size);
}

static void number_members(struct table *members, const struct call *calls, size_t count)
{
    struct buffer found = {0};
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < count_entries(calls[i].operation); j++) {
            size_t known = members->count;
            struct member *member = find_member(members, entry_at(calls[i].operation, j)->items[0]);
            if (members->count > known)
                buffer_append(&found, &member, sizeof(void *));
        }
    }
    if (found.data == NULL)
        return;
    struct member **sorted = (struct member **)found.data;
    qsort(sorted, members->count, sizeof(void *), by_name);
    for (size_t i = 0; i < members->count; i++)
        sorted[i]->cell = i;
    buffer_release(&found);
}

static void describe(struct call *call, struct table *members)
{
    const struct operation *operation = call->operation;
    const struct edn *answer = answer_of(operation);
    size_t count = count_entries(operation);
    struct entries *entries =
        table_allocate(members, sizeof *entries + count * sizeof(struct entry));
    entries->count = count;
    for (size_t i = 0; i < count; i++) {
        const struct edn *entry = entry_at(operation, i);
        entries->items[i] = (struct entry){find_member(members, entry->items[0])->cell,
                                           entry->count > 1 ? edn_number(entry->items[1]) : 0};
    }
    bool one_cell = operation->function <= SCORE || answer->kind == EDN_NIL;
    call->cell = one_cell ? entries->items[0].cell : ALL_CELLS;
    call->read_only = operation->function > REMOVE ||
                      (operation->function == REMOVE && answer != NULL && !answer->integer);
    call->detail = entries;
}

static void check(const struct object *object, struct table *members, struct finding *finding)
{
    static const struct semantics SEMANTICS = {step, view, feeds};
    struct call *calls = table_allocate(members, object->count * sizeof *calls);
    size_t count = 0;
    for (size_t i = 0; i < object->count; i++) {
        const struct operation *operation = &object->operations[i];
        if (operation->outcome == OUTCOME_OK ||
            (operation->outcome == OUTCOME_UNKNOWN && operation->function <= REMOVE))
            calls[count++].operation = operation;
    }
    number_members(members, calls, count);
    for (size_t i = 0; i < count; i++)
        describe(&calls[i], members);
    linearize(&SEMANTICS, members->count > 0 ? members->count : 1, calls, count, members->budget,
              finding);
}

const struct model SORTED_SET_MODEL = {"sorted-set", FUNCTIONS, check,
                                       offsetof(struct member, name)};
