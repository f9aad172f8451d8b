/* The search finds a linearization quickly where there is one, but to show that there is none it
 * must try every choice since the history began. So whenever it stalls at a call, we try to refute
 * an *excerpt* that ends there: the last few calls, perhaps of one cell only, starting from an
 * unknown state. An excerpt allows all that the whole history does, so if it is impossible, the
 * history is. Both sides get more patience until one of them has the answer. */
#include "cluster-tests/checker/linearize.h"

#include <stdlib.h>

#include "cluster-tests/checker/search.h"
#include "cluster-tests/checker/timeline.h"
#include "proto/base/memory.h"

enum {
    FIRST_PATIENCE = 2, /* in moves */
    PATIENCE_GROWTH = 8,
    LOOK_FURTHER_PATIENCE = FIRST_PATIENCE << 18, /* after six times that growth */
    LEAST_EXCERPT_PATIENCE = 1024,
    FIRST_SPAN = 2,       /* in calls */
    MOVES_PER_CALL = 32,  /* how patience limits an excerpt's span */
    MOVES_PER_CELL = 512, /* and the number of cells that get excerpts of their own */
    TRIAL_PATIENCE = 50000,
    WITNESS_TRIALS = 200,
};

struct inquiry {
    const struct problem *whole;
    struct budget *budget;
    size_t patience; /* with an excerpt */
    const struct call *obstacle;
    struct problem excerpt;
};

static void cut_between(struct inquiry *inquiry, size_t cell, size_t since, size_t until)
{
    const struct problem *whole = inquiry->whole;
    struct problem *excerpt = &inquiry->excerpt;
    excerpt->count = 0;
    excerpt->until = until;
    excerpt->start_empty = since == 0;
    excerpt->only_cell = cell;
    for (size_t i = 0; i < whole->count; i++) {
        struct call call = whole->calls[i];
        if (call.operation->invoked > excerpt->until)
            break;
        call.optional = call.operation->invoked < since;
        if (call.operation->completed > since &&
            (cell == ALL_CELLS || call.cell == ALL_CELLS || call.cell == cell))
            excerpt->calls[excerpt->count++] = call;
    }
}

/* Takes the calls from the `span`th before the obstacle, and those that may take effect later. */
static void cut_excerpt(struct inquiry *inquiry, size_t cell, size_t span)
{
    const struct call *calls = inquiry->whole->calls;
    size_t index = (size_t)(inquiry->obstacle - calls);
    cut_between(inquiry, cell, span < index ? calls[index - span].operation->invoked : 0,
                inquiry->obstacle->operation->completed);
}

static enum search_result search_excerpt(const struct inquiry *inquiry)
{
    struct search *search = search_create(&inquiry->excerpt, inquiry->budget);
    enum search_result result = search_run(search, inquiry->patience);
    search_destroy(search);
    return result;
}

static bool refute_with(struct inquiry *inquiry, size_t cell)
{
    for (size_t span = FIRST_SPAN; span <= inquiry->patience / MOVES_PER_CALL; span *= 2) {
        cut_excerpt(inquiry, cell, span);
        enum search_result result = search_excerpt(inquiry);
        if (result != SEARCH_LINEARIZABLE || inquiry->excerpt.start_empty)
            return result == SEARCH_IMPOSSIBLE;
    }
    return false;
}

/* Tries the cells one at a time, the most recently written first. */
static bool refute_with_any_cell(struct inquiry *inquiry)
{
    bool *tried = must_calloc(inquiry->whole->cell_count, sizeof *tried);
    size_t tries = inquiry->patience / MOVES_PER_CELL;
    bool refuted = false;
    for (const struct call *call = inquiry->obstacle;
         call > inquiry->whole->calls && tries > 0 && !refuted;) {
        if ((--call)->read_only || tried[call->cell])
            continue;
        tried[call->cell] = true;
        tries--;
        refuted = refute_with(inquiry, call->cell);
    }
    free(tried);
    return refuted;
}

/* If this succeeds, the inquiry's excerpt is impossible. */
static bool refute(struct inquiry *inquiry)
{
    size_t cell = inquiry->obstacle->cell;
    if (inquiry->whole->cell_count > 1 &&
        (cell == ALL_CELLS ? refute_with_any_cell(inquiry) : refute_with(inquiry, cell)))
        return true;
    return refute_with(inquiry, ALL_CELLS);
}

static const struct call *original_of(const struct inquiry *inquiry, const struct call *copy)
{
    const struct call *call = inquiry->whole->calls;
    while (call->operation != copy->operation)
        call++;
    return call;
}

/* An obstacle that is hard to judge must not hide a plain violation after it. This follows each
 * cell alone to the end of the history, and tries to refute the call where that gets stuck. */
static bool refute_further_on(struct inquiry *inquiry)
{
    const struct problem *whole = inquiry->whole;
    const struct call *obstacle = inquiry->obstacle;
    for (size_t cell = 0; cell < whole->cell_count && !budget_shortage(inquiry->budget); cell++) {
        cut_between(inquiry, cell, 0, NEVER);
        struct search *search = search_create(&inquiry->excerpt, inquiry->budget);
        enum search_result result = search_run(search, TRIAL_PATIENCE);
        bool stuck = result == SEARCH_IMPOSSIBLE || result == SEARCH_STALLED;
        if (stuck)
            inquiry->obstacle = original_of(inquiry, search_obstacle(search));
        search_destroy(search);
        if (stuck && refute_with(inquiry, cell))
            return true;
        if (result == SEARCH_IMPOSSIBLE) {
            cut_excerpt(inquiry, cell, SIZE_MAX);
            return true;
        }
    }
    inquiry->obstacle = obstacle;
    return false;
}

/* The witness */

static bool is_required(const struct inquiry *inquiry, const struct call *call)
{
    return !call->optional && call->operation->completed < inquiry->excerpt.until;
}

/* Makes calls optional, ever fewer at a time, for as long as the excerpt stays impossible. */
static void shrink_excerpt(struct inquiry *inquiry, bool reads)
{
    struct problem *excerpt = &inquiry->excerpt;
    struct call **relaxed = must_calloc(excerpt->count, sizeof(void *));
    size_t trials = WITNESS_TRIALS;
    inquiry->patience = TRIAL_PATIENCE;
    for (size_t group = excerpt->count; group > 0; group = group > 1 ? (group + 3) / 4 : 0) {
        for (size_t next = 0; next < excerpt->count && trials > 0;) {
            size_t count = 0;
            for (; next < excerpt->count && count < group; next++) {
                struct call *call = &excerpt->calls[next];
                if (call->read_only == reads && is_required(inquiry, call)) {
                    call->optional = true;
                    relaxed[count++] = call;
                }
            }
            trials -= count > 0;
            if (count > 0 && search_excerpt(inquiry) != SEARCH_IMPOSSIBLE) {
                while (count > 0)
                    relaxed[--count]->optional = false;
            }
        }
    }
    free(relaxed);
}

/* The last write before the obstacle that it may have observed, or NULL. */
static const struct operation *likely_source(const struct inquiry *inquiry)
{
    size_t cell = inquiry->excerpt.only_cell;
    for (const struct call *call = inquiry->obstacle; call > inquiry->whole->calls;) {
        if (!(--call)->read_only && (cell == ALL_CELLS || call->cell == cell) &&
            inquiry->whole->semantics->feeds(call, inquiry->obstacle))
            return call->operation;
    }
    return NULL;
}

static void explain(struct inquiry *inquiry, struct finding *finding)
{
    const struct operation *culprit = inquiry->obstacle->operation;
    finding_set(finding, VERDICT_INVALID,
                "not linearizable: no order of the operations gives the result %s on line %zu",
                edn_show(culprit->result).text, culprit->completion_line);
    shrink_excerpt(inquiry, true);
    shrink_excerpt(inquiry, false);
    finding_cite(finding, culprit);
    for (size_t i = inquiry->excerpt.count; i-- > 0;) {
        if (is_required(inquiry, &inquiry->excerpt.calls[i]))
            finding_cite(finding, inquiry->excerpt.calls[i].operation);
    }
    finding_cite(finding, likely_source(inquiry));
}

/* If the result is SEARCH_IMPOSSIBLE, so is the inquiry's excerpt. */
static enum search_result decide(struct inquiry *inquiry, const char **shortage)
{
    struct search *search = search_create(inquiry->whole, inquiry->budget);
    enum search_result result;
    for (size_t patience = FIRST_PATIENCE;; patience *= PATIENCE_GROWTH) {
        result = search_run(search, patience);
        inquiry->patience = LEAST_EXCERPT_PATIENCE + patience;
        if (result == SEARCH_LINEARIZABLE || result == SEARCH_TOO_CONCURRENT)
            break;
        inquiry->obstacle = search_obstacle(search);
        if (result != SEARCH_STALLED)
            break;
        bool looks_further = patience == LOOK_FURTHER_PATIENCE && inquiry->whole->cell_count > 1;
        if (refute(inquiry) || (looks_further && refute_further_on(inquiry))) {
            search_destroy(search);
            return SEARCH_IMPOSSIBLE;
        }
    }
    *shortage = budget_shortage(inquiry->budget);
    search_destroy(search);
    if (result == SEARCH_LINEARIZABLE || result == SEARCH_TOO_CONCURRENT)
        return result;
    inquiry->patience += TRIAL_PATIENCE;
    if (refute(inquiry))
        return SEARCH_IMPOSSIBLE;
    cut_excerpt(inquiry, ALL_CELLS, SIZE_MAX);
    return result;
}

void linearize(const struct semantics *semantics, size_t cell_count, struct call *calls,
               size_t count, struct budget *budget, struct finding *finding)
{
    struct problem whole = {semantics, cell_count, calls, count, NEVER, true, ALL_CELLS};
    struct inquiry inquiry = {.whole = &whole, .budget = budget, .excerpt = whole};
    inquiry.excerpt.calls = must_calloc(count, sizeof *calls);
    const char *shortage = NULL;
    enum search_result result = decide(&inquiry, &shortage);
    if (result == SEARCH_IMPOSSIBLE)
        explain(&inquiry, finding);
    else if (result == SEARCH_TOO_CONCURRENT)
        finding_set(finding, VERDICT_UNDECIDED,
                    "more than %d successful operations overlap; use fewer clients for each key",
                    TIMELINE_SLOTS);
    else if (result == SEARCH_OUT_OF_BUDGET)
        finding_set(finding, VERDICT_UNDECIDED,
                    "%s while looking for an order that explains line %zu", shortage,
                    inquiry.obstacle->operation->completion_line);
    free(inquiry.excerpt.calls);
}
