#include "cluster-tests/sim/memory.h"

#include "cluster-tests/sim/stage.h"
#include "node/clients/instance.h"

enum {
    IN_FLIGHT_MS = 2500 /* by then a message has arrived, or its link has been dropped */
};

static uint64_t used_bytes(const struct run *run, int node)
{
    return instance_used_bytes(node_instance(server_of(run, node)->node));
}

/* As CONFIG SET does, and for later starts too. */
static void set_limit(struct run *run, uint64_t bytes)
{
    run_note(run, "the memory limit is %" PRIu64, bytes);
    run->servers->max_memory = bytes;
    for (int node = 0; node < run_node_count(run); node++) {
        if (server_of(run, node)->node == NULL)
            continue;
        ((struct instance *)node_instance(server_of(run, node)->node))->max_memory = (int64_t)bytes;
        sim_loop_wake(&run_node(run, node)->applier_loop);
    }
}

void memory_impose_limit(struct run *run, uint64_t room_bytes)
{
    uint64_t deadline_us = run_after_ms(run, RECOVERY_MS);
    while (stage_ask(run, 0, &hoard_seed) != RESULT_DONE)
        REQUIRE(run, run_now_us(run) < deadline_us, "the cluster does not start");
    set_limit(run, used_bytes(run, 0) + room_bytes);
    stage_wait(run, 1); /* a node reports its limit in its next turn, as it answers CONFIG SET */
}

/* A paused node has yet to tell the others. */
static bool limit_lingers(const struct run *run)
{
    for (int node = 0; node < run_node_count(run); node++) {
        if (server_of(run, node)->node != NULL &&
            (server_status(run, node)->memory_limit != 0 ||
             run_node(run, node)->machine.paused_until_us > run_now_us(run)))
            return true;
    }
    return false;
}

void memory_lift_limit(struct run *run)
{
    traffic_stop(run);
    set_limit(run, 0);
    nemesis_make_peace(run);
    uint64_t deadline_us = run_after_ms(run, 2 * RECOVERY_MS);
    do {
        while (limit_lingers(run))
            stage_step(run, deadline_us, "the memory limit to end");
        stage_wait(run, IN_FLIGHT_MS);
    } while (limit_lingers(run));
}

void memory_check_use(const struct run *run, int node)
{
    uint64_t limit = run->servers->max_memory;
    REQUIRE(run, limit == 0 || used_bytes(run, node) <= limit + limit / 8,
            "%s uses %" PRIu64 " bytes, with a limit of %" PRIu64, run_name(run, node),
            used_bytes(run, node), limit);
}
