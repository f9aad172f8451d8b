/* Upgrades and rollbacks, around the rise of the cluster version. */
#include "cluster-tests/sim/roster.h"
#include "cluster-tests/sim/scenarios/scenarios.h"
#include "cluster-tests/sim/stage.h"
#include "cluster-tests/sim/versions.h"

static void open_at_version_1(struct run *run, int node_count)
{
    stage_open(run, stage_options(node_count));
    for (int node = 0; node < node_count; node++) {
        versions_install(run, node, CLUSTER_VERSION_OLDEST);
        run_node(run, node)->as_replica = node > 2 && one_in(run, 2);
    }
    stage_recover(run);
    stage_start_traffic(run, EVERY);
}

static void restart_with(struct run *run, int node, uint32_t max_version)
{
    versions_install(run, node, max_version);
    sim_node_crash(run_node(run, node), SIM_KILL);
    server_start(run, node);
}

static void require_version_1(struct run *run, int through)
{
    stage_wait(run, 1000);
    uint64_t refusals = run->tally.counts[TALLY_TOO_NEW];
    REQUIRE(run,
            stage_ask(run, through, &parcel_transaction) == RESULT_REFUSED &&
                run->tally.counts[TALLY_TOO_NEW] > refusals && !versions_have_risen(run),
            "the cluster is not at version 1");
}

static void rolling_upgrade_and_rollback(struct run *run)
{
    open_at_version_1(run, run->seed % 2 ? 3 : 5);
    int last = draw_node(run);
    for (int round = 0; round < 2; round++) {
        for (int steps = 1; steps < run_node_count(run); steps++) {
            restart_with(run, stage_after(run, last, steps),
                         round == 0 ? CLUSTER_VERSION_NEWEST : CLUSTER_VERSION_OLDEST);
            stage_wait(run, draw(run, 300));
        }
        require_version_1(run, draw_node(run));
    }
}

/* It has supported the new version, goes down, and comes back with the old. */
static void member_is_down_during_an_upgrade(struct run *run)
{
    open_at_version_1(run, run->seed % 2 ? 3 : 5);
    int absent = draw_node(run);
    int last = stage_after(run, absent, 1);
    for (int node = 0; node < run_node_count(run); node++) {
        if (node != last)
            restart_with(run, node, CLUSTER_VERSION_NEWEST);
    }
    stage_wait(run, 500);
    sim_node_crash(run_node(run, absent), SIM_KILL);
    stage_wait(run, 50);
    restart_with(run, last, CLUSTER_VERSION_NEWEST);
    require_version_1(run, last);
    restart_with(run, absent, CLUSTER_VERSION_OLDEST);
    require_version_1(run, absent);
}

/* The rollback comes within a few round trips of the leader's check, before or after it. */
static void rollback_races_the_rise(struct run *run)
{
    open_at_version_1(run, 3);
    restart_with(run, 0, CLUSTER_VERSION_NEWEST);
    restart_with(run, 1, CLUSTER_VERSION_NEWEST);
    stage_wait(run, 500);
    restart_with(run, 2, CLUSTER_VERSION_NEWEST);
    for (uint64_t until_us = run_now_us(run) + draw_scale(run, 13);
         sim_world_step(run->world, until_us);)
        continue;
    if (one_in(run, 2))
        stage_crash_all(run, SIM_POWER_LOSS);
    restart_with(run, draw_node(run), CLUSTER_VERSION_OLDEST);
    servers_start_all(run);
    stage_wait(run, 700);
}

static void await_kept_out(struct run *run)
{
    for (uint64_t deadline_us = run_after_ms(run, RECOVERY_MS);
         run->tally.counts[TALLY_KEPT_OUT] == 0;)
        stage_step(run, deadline_us, "the old node to be kept out");
}

/* With its own directory or an empty one, and with the rise long since compacted away. */
static void old_node_returns_after_the_rise(struct run *run)
{
    stage_open_running(run, stage_options(3));
    int old = draw_node(run);
    int other = stage_after(run, old, 1);
    stage_write(run, other, 100);
    if (run->seed % 2) {
        stage_await(run, roster_order(run, other, ORDER_REMOVE, old));
        roster_keep_tending(run, 100);
        versions_install(run, old, CLUSTER_VERSION_OLDEST);
    } else {
        restart_with(run, old, CLUSTER_VERSION_OLDEST);
    }
    await_kept_out(run);
    REQUIRE(run, run->seed % 2 == 0 || roster_member(run, old) == NULL, "the old node was added");
}

/* It learns of the rise from a snapshot, and loses power before its state files say so. */
static void rollback_after_a_newer_snapshot(struct run *run)
{
    open_at_version_1(run, 3);
    for (int node = 0; node < 3; node++)
        restart_with(run, node, CLUSTER_VERSION_NEWEST);
    uint64_t deadline_us = run_after_ms(run, RECOVERY_MS);
    while (!versions_have_risen(run))
        stage_step(run, deadline_us, "the rise");
    int leader = servers_leader(run), late = stage_after(run, leader, 1);
    sim_node_crash(run_node(run, late), SIM_KILL);
    stage_write(run, leader, 100);

    server_start(run, late);
    deadline_us = run_after_ms(run, RECOVERY_MS);
    for (uint64_t installs = run->tally.counts[TALLY_SNAPSHOT_INSTALLED];
         run->tally.counts[TALLY_SNAPSHOT_INSTALLED] == installs;)
        stage_step(run, deadline_us, "a snapshot to be installed");
    sim_node_crash(run_node(run, late), SIM_POWER_LOSS);
    restart_with(run, late, CLUSTER_VERSION_OLDEST);
    await_kept_out(run);
}

/* One founder has heard that all support the new version, and misses the rollback. The others
 * bootstrap at the old version and cut its raising entry off. */
static void rollback_during_the_bootstrap(struct run *run)
{
    stage_open(run, stage_options(3));
    int unaware = draw_node(run);
    int old = stage_after(run, unaware, 1);
    servers_start_all(run);
    stage_wait(run, 300);
    stage_cut_off(run, unaware);
    restart_with(run, old, CLUSTER_VERSION_OLDEST);
    stage_wait(run, 1200);
    stage_write(run, old, 1);
    sim_network_unblock_all(&run->world->network);
    require_version_1(run, unaware);
    REQUIRE(run, run->tally.counts[TALLY_KEPT_OUT] == 0, "the old node was kept out");
}

const struct scenario upgrade_scenarios[] = {
    {"rolling-upgrade-and-rollback", rolling_upgrade_and_rollback, 12},
    {"member-is-down-during-an-upgrade", member_is_down_during_an_upgrade, 12},
    {"rollback-races-the-rise", rollback_races_the_rise, 60},
    {"old-node-returns-after-the-rise", old_node_returns_after_the_rise, 12},
    {"rollback-after-a-newer-snapshot", rollback_after_a_newer_snapshot, 12},
    {"rollback-during-the-bootstrap", rollback_during_the_bootstrap, 12},
    {0},
};
