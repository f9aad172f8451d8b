/* A best-first search over *nodes*: a position in the history, the state of the object, the open
 * calls that have taken effect, and the crashed calls that have. As in Lowe's "just in time"
 * algorithm, calls take effect only when one of them is due to complete, and no node is visited
 * twice. The rest is pruning, and each rule keeps a linearization if there is one:
 *
 * - A read takes effect as soon as it can, since it changes nothing.
 * - A node is dropped if an otherwise equal one has done at least the same reads, and used at most
 *   the same crashed calls. Of identical crashed calls, the earliest goes first.
 * - A crashed or blind write that is not due is tried only if an open call could observe it. In
 *   return, a blind write *excuses* the other open ones: they may have come just before it.
 * - Writes to different cells commute, so a write to another cell than the due call's can wait,
 *   unless a read of all cells sees it first.
 *
 * Crashed calls can explain away many a wrong guess, at a cost that shows only much later. So the
 * search goes deepest first, but retries the last few rounds before it uses one more of them. */
#include "cluster-tests/checker/search.h"

#include <stdlib.h>

#include "cluster-tests/checker/timeline.h"
#include "proto/base/memory.h"

enum {
    ROUNDS_PER_CRASHED_CALL = 2
};

/* It is hashed as bytes, so it has no padding. */
struct place {
    const union cell_block *state;
    uint64_t done;    /* the slots of the open calls that have taken effect */
    uint64_t excused; /* and of those that need not */
    uint32_t position;
    uint32_t owes_view; /* another cell than the due call's was written, and no view has followed */
};

struct node {
    struct place place;
    const uint64_t *used; /* a bit for each crashed call */
    struct node *sibling; /* differs only in reads done, writes excused or crashed calls used */
    uint32_t used_count;
    bool superseded;
};

/* A node's moves are tried in stages, since the first is usually right. */
enum stage {
    STAGE_DUE,
    STAGE_OPEN,
    STAGE_CRASHED,
};

struct task {
    int64_t cost;
    uint32_t position;
    uint16_t done_count;
    uint16_t stage;
    const struct node *node;
};

struct search {
    const struct problem *problem;
    struct budget *budget;
    struct timeline timeline;
    bool too_concurrent;
    struct cells cells;
    struct table visits;
    struct task *tasks; /* a binary heap */
    size_t task_count;
    size_t task_capacity;
    size_t furthest;
    size_t moves_since_progress;
    size_t used_words;
    uint64_t *flat_state;
    const struct call **observers;
    size_t *candidates;
};

/* The queue */

static bool goes_before(const struct task *a, const struct task *b)
{
    if (a->cost != b->cost)
        return a->cost < b->cost;
    if (a->position != b->position)
        return a->position > b->position;
    return a->stage != b->stage ? a->stage < b->stage : a->done_count < b->done_count;
}

static void push_task(struct search *search, const struct node *node, enum stage stage)
{
    if (search->task_count == search->task_capacity) {
        size_t extra = search->task_capacity / 2 + 64;
        search->task_capacity += extra;
        search->budget->used_bytes += extra * sizeof(struct task);
        search->tasks = must_realloc(search->tasks, search->task_capacity * sizeof(struct task));
    }
    const struct place *place = &node->place;
    int64_t used = node->used_count + (stage == STAGE_CRASHED);
    int64_t round = (int64_t)search->timeline.positions[place->position].round;
    struct task task = {used * ROUNDS_PER_CRASHED_CALL - round, place->position,
                        (uint16_t)__builtin_popcountll(place->done), stage, node};
    size_t at = search->task_count++;
    for (; at > 0 && goes_before(&task, &search->tasks[(at - 1) / 2]); at = (at - 1) / 2)
        search->tasks[at] = search->tasks[(at - 1) / 2];
    search->tasks[at] = task;
}

static struct task pop_task(struct search *search)
{
    struct task *tasks = search->tasks;
    struct task first = tasks[0];
    size_t last = --search->task_count;
    size_t at = 0;
    for (size_t child = 1; child < last; at = child, child = 2 * at + 1) {
        child += child + 1 < last && goes_before(&tasks[child + 1], &tasks[child]);
        if (!goes_before(&tasks[child], &tasks[last]))
            break;
        tasks[at] = tasks[child];
    }
    tasks[at] = tasks[last];
    return first;
}

/* Nodes */

static bool has_used(const struct node *node, size_t crashed)
{
    return node->used[crashed / 64] >> (crashed % 64) & 1;
}

/* Whether `a` can go on in every way that its sibling `b` can. */
static bool is_as_good(const struct search *search, const struct node *a, const struct node *b)
{
    if ((b->place.done & ~a->place.done) || (b->place.excused & ~a->place.excused))
        return false;
    for (size_t i = 0; i < search->used_words; i++) {
        if (a->used[i] & ~b->used[i])
            return false;
    }
    return true;
}

/* Queues a copy of the node, unless a sibling is as good. */
static void visit(struct search *search, struct node *node)
{
    struct place key = node->place;
    if (key.position > search->furthest) {
        search->furthest = key.position;
        search->moves_since_progress = 0;
    }
    if (key.position == search->timeline.count)
        return;
    key.done &= search->timeline.positions[key.position].writes;
    key.excused = 0;
    struct node **siblings = table_intern(&search->visits, &key, sizeof key);
    for (struct node **link = siblings; *link != NULL;) {
        struct node *other = *link;
        if (is_as_good(search, other, node))
            return;
        other->superseded = is_as_good(search, node, other);
        if (other->superseded)
            *link = other->sibling;
        else
            link = &other->sibling;
    }
    node->sibling = *siblings;
    node->superseded = false;
    *siblings = memcpy(table_allocate(&search->visits, sizeof *node), node, sizeof *node);
    push_task(search, *siblings, STAGE_DUE);
}

/* Lets those of the `reads` take effect that can. */
static void take_reads(struct search *search, struct place *place, uint64_t reads)
{
    const struct position *position = &search->timeline.positions[place->position];
    const struct semantics *semantics = search->problem->semantics;
    reads &= position->reads & ~place->done;
    if (reads & position->views)
        cells_copy(&search->cells, place->state, search->flat_state);
    for (; reads != 0; reads &= reads - 1) {
        const struct call *call = position->calls[lowest_slot(reads)];
        if (call->cell != ALL_CELLS) {
            uint64_t cell = cells_get(&search->cells, place->state, call->cell);
            place->done |= semantics->step(call, &cell) ? reads & -reads : 0;
        } else if (semantics->view(call, search->flat_state, search->cells.count)) {
            place->done |= reads & -reads;
            place->owes_view = false;
        }
    }
}

/* Passes the completions of the calls that have taken effect. */
static void advance(struct search *search, struct place *place)
{
    const struct position *positions = search->timeline.positions;
    while (place->done & slot_bit(positions[place->position].due)) {
        place->done &= ~slot_bit(positions[place->position].due);
        place->excused &= ~slot_bit(positions[place->position].due);
        place->owes_view = false;
        if (++place->position == search->timeline.count)
            return;
        take_reads(search, place, positions[place->position].fresh);
    }
}

/* Moves */

static void excuse_blind_writes(const struct position *position, struct place *place, size_t cell)
{
    for (uint64_t rest = position->writes & ~place->done; rest != 0; rest &= rest - 1) {
        const struct call *call = position->calls[lowest_slot(rest)];
        if (call->blind && call->cell == cell)
            place->excused |= rest & -rest;
    }
}

/* Lets a write take effect. `slot` is its bit, or 0 if it crashed. Returns false if it cannot, or
 * if another order is as good. */
static bool take_write(struct search *search, struct place *place, const struct call *call,
                       uint64_t slot)
{
    const struct position *position = &search->timeline.positions[place->position];
    size_t due_cell = position->calls[position->due]->cell;
    bool elsewhere = call->cell != due_cell;
    if (elsewhere && (position->views & ~place->done) == 0)
        return false;
    if (place->owes_view && slot == slot_bit(position->due))
        return false;
    search->moves_since_progress++;
    uint64_t cell = cells_get(&search->cells, place->state, call->cell);
    if (!search->problem->semantics->step(call, &cell))
        return false;
    place->state = cells_set(&search->cells, place->state, call->cell, cell);
    place->done |= slot;
    place->excused &= ~slot;
    place->owes_view |= elsewhere && due_cell != ALL_CELLS;
    if (call->blind)
        excuse_blind_writes(position, place, call->cell);
    take_reads(search, place, position->reads);
    if (place->owes_view && (place->done & slot_bit(position->due)))
        return false;
    advance(search, place);
    return true;
}

static void try_slot(struct search *search, struct node node, unsigned slot)
{
    const struct call *call = search->timeline.positions[node.place.position].calls[slot];
    if (take_write(search, &node.place, call, slot_bit(slot)))
        visit(search, &node);
}

static void try_crashed(struct search *search, struct node node, size_t index)
{
    if (!take_write(search, &node.place, search->timeline.crashed[index].call, 0))
        return;
    size_t size = search->used_words * sizeof *node.used;
    uint64_t *used = memcpy(table_allocate(&search->visits, size), node.used, size);
    used[index / 64] |= (uint64_t)1 << (index % 64);
    node.used = used;
    node.used_count++;
    visit(search, &node);
}

/* Lists in `observers` the open calls that are yet to take effect, and then the crashed calls that
 * feed any on the list. The indexes of the latter go in `candidates`. Returns the list's length. */
static size_t find_observers(struct search *search, const struct node *node, size_t *crashed_count)
{
    const struct position *position = &search->timeline.positions[node->place.position];
    const struct crashed_call *crashed = search->timeline.crashed;
    size_t count = 0;
    uint64_t waiting = (position->reads | position->writes) & ~node->place.done;
    for (; waiting != 0; waiting &= waiting - 1)
        search->observers[count++] = position->calls[lowest_slot(waiting)];

    size_t *candidates = search->candidates;
    size_t available = 0;
    for (size_t i = 0; i < position->crashed_count; i++) {
        if (!has_used(node, i) && (crashed[i].twin == 0 || has_used(node, crashed[i].twin - 1)))
            candidates[available++] = i;
    }
    size_t chosen = 0;
    for (size_t next = 0; next < count; next++) {
        for (size_t i = chosen; i < available; i++) {
            size_t index = candidates[i];
            if (!search->problem->semantics->feeds(crashed[index].call, search->observers[next]))
                continue;
            search->observers[count++] = crashed[index].call;
            candidates[i] = candidates[chosen];
            candidates[chosen++] = index;
        }
    }
    *crashed_count = chosen;
    return count;
}

static bool is_observed(const struct search *search, const struct call *call, size_t observers)
{
    for (size_t i = 0; i < observers; i++) {
        if (search->problem->semantics->feeds(call, search->observers[i]))
            return true;
    }
    return false;
}

static void try_due_call(struct search *search, const struct node *node)
{
    const struct position *position = &search->timeline.positions[node->place.position];
    const struct call *due = position->calls[position->due];
    uint64_t slot = slot_bit(position->due);
    if (!due->read_only)
        try_slot(search, *node, position->due);
    if (!node->place.owes_view && (due->optional || (node->place.excused & slot))) {
        struct node skipped = *node;
        skipped.place.done |= slot;
        advance(search, &skipped.place);
        visit(search, &skipped);
    }
    push_task(search, node, STAGE_OPEN);
}

static void try_open_calls(struct search *search, const struct node *node)
{
    const struct position *position = &search->timeline.positions[node->place.position];
    size_t observers = 0;
    size_t crashed = 0;
    uint64_t writes = position->writes & ~node->place.done & ~slot_bit(position->due);
    for (; writes != 0; writes &= writes - 1) {
        const struct call *call = position->calls[lowest_slot(writes)];
        if (call->blind && observers == 0)
            observers = find_observers(search, node, &crashed);
        if (!call->blind || is_observed(search, call, observers))
            try_slot(search, *node, lowest_slot(writes));
    }
    if (position->crashed_count > node->used_count)
        push_task(search, node, STAGE_CRASHED);
}

static void try_crashed_calls(struct search *search, const struct node *node)
{
    size_t crashed = 0;
    find_observers(search, node, &crashed);
    for (size_t i = 0; i < crashed; i++)
        try_crashed(search, *node, search->candidates[i]);
}

/* The interface */

static void visit_start(struct search *search)
{
    const struct problem *problem = search->problem;
    bool all_empty = problem->start_empty && problem->only_cell == ALL_CELLS;
    struct place place = {.state =
                              cells_fill(&search->cells, all_empty ? CELL_EMPTY : CELL_UNKNOWN)};
    if (problem->start_empty && !all_empty)
        place.state = cells_set(&search->cells, place.state, problem->only_cell, CELL_EMPTY);
    take_reads(search, &place, UINT64_MAX);
    advance(search, &place);
    const uint64_t *none = table_allocate(&search->visits, search->used_words * sizeof *none);
    visit(search, &(struct node){.place = place, .used = none});
}

struct search *search_create(const struct problem *problem, struct budget *budget)
{
    struct search *search = must_malloc(sizeof *search);
    *search = (struct search){
        .problem = problem,
        .budget = budget,
        .cells = cells_make(problem->cell_count, budget),
        .visits = {.budget = budget, .payload_size = sizeof(void *)},
    };
    struct table *arena = &search->visits;
    search->too_concurrent = !timeline_build(&search->timeline, problem, arena);
    size_t crashed = search->timeline.crashed_count;
    search->used_words = (crashed + 63) / 64;
    search->flat_state = table_allocate(arena, problem->cell_count * sizeof(uint64_t));
    search->observers = table_allocate(arena, (TIMELINE_SLOTS + crashed) * sizeof(void *));
    search->candidates = table_allocate(arena, crashed * sizeof(size_t));
    if (search->timeline.count > 0)
        visit_start(search);
    return search;
}

void search_destroy(struct search *search)
{
    search->budget->used_bytes -= search->task_capacity * sizeof(struct task);
    free(search->tasks);
    table_release(&search->cells.blocks);
    table_release(&search->visits);
    free(search);
}

enum search_result search_run(struct search *search, size_t patience)
{
    while (search->furthest < search->timeline.count) {
        if (search->task_count == 0)
            return SEARCH_IMPOSSIBLE;
        if (search->moves_since_progress > patience)
            return SEARCH_STALLED;
        if (budget_shortage(search->budget) != NULL)
            return SEARCH_OUT_OF_BUDGET;
        struct task task = pop_task(search);
        if (task.node->superseded)
            continue;
        if (task.stage == STAGE_DUE)
            try_due_call(search, task.node);
        else if (task.stage == STAGE_OPEN)
            try_open_calls(search, task.node);
        else
            try_crashed_calls(search, task.node);
    }
    return search->too_concurrent ? SEARCH_TOO_CONCURRENT : SEARCH_LINEARIZABLE;
}

const struct call *search_obstacle(const struct search *search)
{
    const struct position *position = &search->timeline.positions[search->furthest];
    return position->calls[position->due];
}
