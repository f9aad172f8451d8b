#include "cluster-tests/sim/nemesis.h"

#include <inttypes.h>
#include <sys/param.h>

#include "cluster-tests/sim/servers.h"

struct fault_end {
    struct run *run;
    struct sim_timer timer;
    enum fault_kind kind;
    int node;
};

struct nemesis {
    struct run *run;
    struct sim_timer timer;
    uint64_t kinds;
    uint64_t mean_gap_ms;
    struct fault_end ends[FAULT_COUNT][SIM_MAX_NODES];
};

static void mend(struct sim_timer *timer)
{
    struct fault_end *end = CONTAINER_OF(timer, struct fault_end, timer);
    run_note(end->run, "%s: end of fault: %s", run_name(end->run, end->node),
             faults[end->kind].name);
    faults[end->kind].mend(end->run, end->node);
}

void nemesis_inject(struct run *run, enum fault_kind kind, int node, uint64_t duration_ms)
{
    uint64_t until_us = run_after_ms(run, duration_ms);
    run_note(run, "%s: FAULT: %s (%" PRIu64 " ms)", run_name(run, node), faults[kind].name,
             duration_ms);
    run_count(run, TALLY_FAULT);
    faults[kind].inject(run, node, until_us);
    if (faults[kind].mend != NULL)
        run_set_timer(run, &run->nemesis->ends[kind][node].timer, until_us);
}

/* Half the faults follow the last one closely, to meet the cluster while it recovers. */
static void wait_for_next(struct nemesis *nemesis)
{
    struct run *run = nemesis->run;
    uint64_t gap_us =
        one_in(run, 2) ? draw_scale(run, 16) : draw(run, 4 * nemesis->mean_gap_ms * US_PER_MS);
    run_set_timer(run, &nemesis->timer, run_now_us(run) + gap_us);
}

static void strike(struct sim_timer *timer)
{
    struct nemesis *nemesis = CONTAINER_OF(timer, struct nemesis, timer);
    struct run *run = nemesis->run;
    enum fault_kind kind;
    do
        kind = draw(run, FAULT_COUNT);
    while ((nemesis->kinds >> kind & 1) == 0);
    int node = servers_leader(run);
    if (node == NO_PEER || !one_in(run, 3))
        node = draw_node(run);
    /* From less than a heartbeat to more than any timeout. */
    nemesis_inject(run, kind, node, draw(run, UINT64_C(100) << draw(run, 6)));
    wait_for_next(nemesis);
}

void nemesis_start(struct run *run, uint64_t kinds, uint64_t mean_gap_ms)
{
    run->nemesis->kinds = kinds;
    run->nemesis->mean_gap_ms = mean_gap_ms;
    run->servers->restart_bits = 15 + draw(run, 6);
    wait_for_next(run->nemesis);
}

void nemesis_make_peace(struct run *run)
{
    run_note(run, "all faults end");
    run_set_timer(run, &run->nemesis->timer, NEVER);
    sim_network_unblock_all(&run->world->network);
    for (int node = 0; node < run_node_count(run); node++) {
        for (int kind = 0; kind < FAULT_COUNT; kind++) {
            run_set_timer(run, &run->nemesis->ends[kind][node].timer, NEVER);
            if (faults[kind].mend != NULL)
                faults[kind].mend(run, node);
        }
    }
    run->servers->restart_bits = 10;
    servers_start_all(run);
}

struct nemesis *nemesis_create(struct run *run)
{
    struct nemesis *nemesis = must_calloc(1, sizeof *nemesis);
    nemesis->run = run;
    nemesis->timer.fire = strike;
    for (int kind = 0; kind < FAULT_COUNT; kind++) {
        for (int node = 0; node < SIM_MAX_NODES; node++)
            nemesis->ends[kind][node] = (struct fault_end){run, {.fire = mend}, kind, node};
    }
    return nemesis;
}
