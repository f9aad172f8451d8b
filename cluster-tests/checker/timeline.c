#include "cluster-tests/checker/timeline.h"

struct builder {
    struct timeline *timeline;
    struct table *arena;
    struct table twins;
    const struct call *calls[TIMELINE_SLOTS];
    struct position next;
    uint64_t round_waits_for;
};

/* Adds a position for each open call that completes by `time`. */
static void complete_until(struct builder *builder, size_t time)
{
    struct position *next = &builder->next;
    for (uint64_t open; (open = next->reads | next->writes) != 0;) {
        size_t soonest = NEVER;
        for (uint64_t rest = open; rest != 0; rest &= rest - 1) {
            size_t completed = builder->calls[lowest_slot(rest)]->operation->completed;
            if (completed < soonest) {
                soonest = completed;
                next->due = lowest_slot(rest);
            }
        }
        if (soonest > time)
            return;
        if (builder->round_waits_for == 0) {
            builder->round_waits_for = open;
            next->round++;
        }
        size_t size = (size_t)(TIMELINE_SLOTS - __builtin_clzll(open)) * sizeof(void *);
        next->calls = memcpy(table_allocate(builder->arena, size), builder->calls, size);
        next->crashed_count = builder->timeline->crashed_count;
        builder->timeline->positions[builder->timeline->count++] = *next;

        uint64_t others = ~slot_bit(next->due);
        builder->round_waits_for &= others;
        next->reads &= others;
        next->views &= others;
        next->writes &= others;
        next->fresh = 0;
    }
}

static void add_crashed(struct builder *builder, const struct call *call)
{
    struct timeline *timeline = builder->timeline;
    uint64_t effect[] = {call->operation->function, call->operation->argument->serial};
    size_t *last = table_intern(&builder->twins, effect, sizeof effect);
    timeline->crashed[timeline->crashed_count++] = (struct crashed_call){call, *last};
    *last = timeline->crashed_count;
}

static bool open_call(struct builder *builder, const struct call *call)
{
    struct position *next = &builder->next;
    uint64_t free_slots = ~(next->reads | next->writes);
    if (free_slots == 0)
        return false;
    unsigned slot = lowest_slot(free_slots);
    builder->calls[slot] = call;
    *(call->read_only ? &next->reads : &next->writes) |= slot_bit(slot);
    next->views |= call->cell == ALL_CELLS ? slot_bit(slot) : 0;
    next->fresh |= slot_bit(slot);
    return true;
}

bool timeline_build(struct timeline *timeline, const struct problem *problem, struct table *arena)
{
    *timeline = (struct timeline){
        .positions = table_allocate(arena, problem->count * sizeof(struct position)),
        .crashed = table_allocate(arena, problem->count * sizeof(struct crashed_call)),
    };
    struct builder builder = {
        .timeline = timeline,
        .arena = arena,
        .twins = {.budget = arena->budget, .payload_size = sizeof(size_t)},
    };
    bool fits = true;
    for (size_t i = 0; i < problem->count && fits; i++) {
        const struct call *call = &problem->calls[i];
        if (call->operation->invoked > problem->until)
            break;
        complete_until(&builder, call->operation->invoked);
        if (call_crashed(call))
            add_crashed(&builder, call);
        else if (!(call->read_only && call->optional))
            fits = open_call(&builder, call);
    }
    if (fits)
        complete_until(&builder, problem->until);
    table_release(&builder.twins);
    return fits;
}
