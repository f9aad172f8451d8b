#include "cluster-tests/sim/stuck_minority.h"

#include "cluster-tests/sim/roster.h"
#include "cluster-tests/sim/stage.h"

enum {
    LASTING_MS = 3600000,
    UNFORGIVEN_PAUSE_MS = 1000,
    WRITE_INTERVAL_MS = 100,
};

static bool is_voter(const struct run *run, int node)
{
    const struct member *member = roster_member(run, node);
    return member != NULL && member->role == MEMBER_VOTER;
}

/* How many more voters can fail, with a majority left. */
static int voters_to_spare(const struct run *run)
{
    int voters = 0;
    int lost = 0;
    for (int node = 0; node < run_node_count(run); node++) {
        if (roster_member(run, node) == NULL || roster_member(run, node)->role == MEMBER_JOINING)
            return 0;
        voters += is_voter(run, node);
        lost += is_voter(run, node) && server_of(run, node)->is_damaged;
    }
    return (voters - 1) / 2 - lost;
}

/* Who is a majority is open while members change, and a torn tail may need any node's log. */
static bool needs_every_node(const struct run *run, bool changes_members)
{
    for (int node = 0; node < run_node_count(run); node++) {
        if (server_examine(run, node).state.torn_tail.index != 0)
            return true;
    }
    return changes_members;
}

/* Returns whether the node can get nothing done at all. */
static bool make_stuck(struct run *run, int node)
{
    static const enum fault_kind kinds[] = {FAULT_HUNG_DISK, FAULT_STUCK_MACHINE, FAULT_SLOW_SYNCS,
                                            FAULT_STARVATION};
    enum fault_kind kind = kinds[draw(run, COUNT_OF(kinds))];
    server_of(run, node)->is_stuck = true;
    nemesis_inject(run, kind, node, LASTING_MS);
    /* A leader is forgiven short pauses, which only the default request timeout allows for. */
    if (kind == FAULT_STARVATION && run->world->options.applier.request_timeout_ms < 1500)
        run_node(run, node)->machine.starved_ms += UNFORGIVEN_PAUSE_MS;
    return kind == FAULT_HUNG_DISK || kind == FAULT_STUCK_MACHINE;
}

static void await_leader_outside(struct run *run, unsigned hung)
{
    int client_node = 0;
    while (server_of(run, client_node)->is_stuck || server_of(run, client_node)->is_ruined)
        client_node++;
    uint64_t deadline_us = run_after_ms(run, RECOVERY_MS);
    while (servers_leader(run) == NO_PEER || (hung >> servers_leader(run) & 1) != 0) {
        REQUIRE(run, run_now_us(run) < deadline_us, "no node that is at work takes the leadership");
        stage_ask(run, client_node, &board_increment);
        stage_wait(run, WRITE_INTERVAL_MS);
    }
}

void stuck_minority_check(struct run *run, bool changes_members)
{
    traffic_stop(run);
    nemesis_make_peace(run);
    stage_wait_out_pauses(run);
    if (needs_every_node(run, changes_members) && !stage_recover(run))
        return;
    int count = voters_to_spare(run);
    if (count <= 0)
        return;

    unsigned hung = 0;
    int node =
        servers_leader(run) != NO_PEER && !one_in(run, 3) ? servers_leader(run) : draw_node(run);
    for (; count > 0; count--, node = draw_node(run)) {
        if (!server_of(run, node)->is_stuck)
            hung |= (unsigned)make_stuck(run, node) << node;
    }
    run_count(run, TALLY_STUCK_MINORITY);
    if (stage_await_service(run)) {
        await_leader_outside(run, hung);
        stage_await_service(run);
    }
    for (node = 0; node < run_node_count(run); node++)
        server_of(run, node)->is_stuck = false;
}
