/* Changes of membership that have broken other stores. */
#include "cluster-tests/sim/roster.h"
#include "cluster-tests/sim/scenarios/scenarios.h"
#include "cluster-tests/sim/stage.h"

static bool is_made(struct run *run, const struct operation *order)
{
    return stage_await(run, order) == RESULT_DONE &&
           slice_equal(buffer_slice(&order->reply), slice_of("OK"));
}

static void order(struct run *run, int through, enum order_kind kind, int subject)
{
    REQUIRE(run, is_made(run, roster_order(run, through, kind, subject)), "a change was not made");
}

static void await_voter(struct run *run, int node)
{
    uint64_t deadline_us = run_after_ms(run, RECOVERY_MS);
    while (roster_member(run, node) == NULL || roster_member(run, node)->role != MEMBER_VOTER)
        stage_step(run, deadline_us, "a promotion");
}

static void await_exit(struct run *run, int node)
{
    uint64_t deadline_us = run_after_ms(run, RECOVERY_MS);
    while (server_of(run, node)->node != NULL)
        stage_step(run, deadline_us, "a removed node to stop");
}

static void isolated_leader_removes_its_peers(struct run *run)
{
    int leader = stage_open_running(run, stage_options(run->seed % 2 ? 3 : 5));
    stage_start_traffic(run, EVERY);
    nemesis_inject(run, FAULT_ISOLATION, leader, 3000);
    for (int steps = 1; steps < run_node_count(run); steps++) {
        roster_order(run, leader, ORDER_REMOVE, stage_after(run, leader, steps));
        stage_wait(run, draw_scale(run, 8));
    }
    stage_wait(run, 1500);
    REQUIRE(run, !roster_has_changed(run), "a minority has changed the members");
}

static void removed_node_restarts_with_all(struct run *run)
{
    stage_open_running(run, stage_options(2 + (int)(run->seed % 3)));
    int subject = draw_node(run);
    int other = stage_after(run, subject, 1);
    order(run, other, ORDER_REMOVE, subject);
    stage_crash_all(run, SIM_POWER_LOSS); /* mostly before the subject knows */
    server_start(run, subject);
    stage_wait(run, 1000);
    REQUIRE(run, stage_ask(run, subject, &board_increment) != RESULT_DONE,
            "the removed node is a cluster of its own");
    servers_start_all(run);
    await_exit(run, subject);
}

static void grow_remove_and_add_again(struct run *run)
{
    struct sim_options options = stage_options(5);
    options.founder_count = 1;
    stage_open(run, options);
    stage_start_traffic(run, EVERY);
    for (int node = 0; node < 5; node++) {
        server_start(run, node);
        await_voter(run, node);
    }
    int subject = draw_node(run);
    uint64_t old_id = roster_member(run, subject)->id;
    order(run, stage_after(run, subject, 1), ORDER_REMOVE, subject);
    await_exit(run, subject);
    stage_recover(run);
    stage_crash_all(run, SIM_POWER_LOSS);
    stage_recover(run);
    REQUIRE(run, roster_member(run, subject)->id != old_id, "the old identity is back");
    for (int node = 0; node < 5; node++)
        REQUIRE(run, server_status(run, node)->member_count == 5, "members are missing");
}

static void members_survive_snapshots_and_restarts(struct run *run)
{
    stage_open_running(run, stage_options(4));
    int subject = draw_node(run);
    order(run, draw_node(run), ORDER_DEMOTE, subject);
    for (int round = 0; round < 2; round++) {
        for (int node = 0; node < 4; node++) {
            stage_write(run, node, 1);
            stage_expect(run, node, &session_snapshot);
        }
        stage_crash_all(run, SIM_POWER_LOSS);
        stage_recover(run);
    }
    for (int node = 0; node < 4; node++)
        REQUIRE(run, server_status(run, node)->members[subject].member.role == MEMBER_REPLICA,
                "%s has forgotten the demotion", run_name(run, node));
}

/* The order has passed its read index when the leader is cut off, so its entry is appended. */
static void uncommitted_change_is_cut(struct run *run)
{
    int leader = stage_open_running(run, stage_options(run->seed % 2 ? 3 : 5));
    stage_start_traffic(run, EVERY);
    stage_wait(run, draw(run, 100));
    const struct replication_status *status = server_status(run, leader);
    struct change change = {one_in(run, 2) ? CHANGE_REMOVE : CHANGE_DEMOTE,
                            status->members[stage_after(run, leader, 1)].member};
    sim_node_isolate(run_node(run, leader));
    server_request_change(run, leader, &change);
    stage_await_leader(run, leader);
    if (one_in(run, 2))
        sim_node_crash(run_node(run, leader), SIM_POWER_LOSS);
    stage_wait(run, 1500); /* until it no longer asks for the change */
    stage_recover(run);
    REQUIRE(run, !roster_has_changed(run), "a minority has changed the members");

    /* It takes the one that it tried to drop for a voter again. */
    order(run, leader, ORDER_TRANSFER, leader);
    for (int steps = 2; steps <= 1 + run_node_count(run) / 2; steps++)
        sim_node_crash(run_node(run, stage_after(run, leader, steps)), SIM_KILL);
    stage_write(run, leader, 1);
}

static void peer_is_removed_while_its_link_flaps(struct run *run)
{
    int leader = stage_open_running(run, stage_options(4));
    int subject = stage_after(run, leader, 1);
    stage_start_traffic(run, EVERY);
    const struct operation *removal = roster_order(run, leader, ORDER_REMOVE, subject);
    for (int round = 0; round < 40; round++) {
        sim_network_reset(&run->world->network, subject, draw_node(run), 50);
        if (one_in(run, 8))
            sim_node_crash(run_node(run, subject), one_in(run, 2) ? SIM_KILL : SIM_POWER_LOSS);
        server_start(run, subject);
        stage_wait(run, draw_scale(run, 3));
    }
    REQUIRE(run, is_made(run, removal), "the peer was not removed");
}

const struct scenario member_scenarios[] = {
    {"isolated-leader-removes-its-peers", isolated_leader_removes_its_peers, 20},
    {"removed-node-restarts-with-all", removed_node_restarts_with_all, 30},
    {"grow-remove-and-add-again", grow_remove_and_add_again, 10},
    {"members-survive-snapshots-and-restarts", members_survive_snapshots_and_restarts, 8},
    {"uncommitted-change-is-cut", uncommitted_change_is_cut, 30},
    {"peer-is-removed-while-its-link-flaps", peer_is_removed_while_its_link_flaps, 30},
    {0},
};
