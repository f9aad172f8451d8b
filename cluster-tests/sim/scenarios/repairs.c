/* Nodes that lose, damage or rewind their directories, with no operator to help. */
#include "cluster-tests/sim/roster.h"
#include "cluster-tests/sim/scenarios/scenarios.h"
#include "cluster-tests/sim/stage.h"
#include "node/keyspace/sorted_set.h"
#include "replication/storage/files.h"

static void await_new_voter(struct run *run, int node, uint64_t old_id)
{
    uint64_t deadline_us = run_after_ms(run, REPAIR_MS + RECOVERY_MS);
    while (roster_member(run, node)->id == old_id || roster_member(run, node)->role != MEMBER_VOTER)
        stage_step(run, deadline_us, "a repair");
}

/* The change keeps the digest, as a write that only this node had applied would. */
static void make_differ(struct run *run, int node)
{
    struct sim_server *odd = server_of(run, node);
    struct database *database = &node_keyspace(odd->node)->databases[0];
    odd->has_diverged = true;
    sorted_set_upsert(database, database_find(database, slice_of("board")), slice_of("stray"), 1,
                      0);
    stage_write(run, servers_leader(run) == node ? stage_after(run, node, 1) : servers_leader(run),
                1);
    stage_wait(run, 500);
    REQUIRE(run, odd->node == NULL && strstr(odd->failure.text, "differs") != NULL,
            "%s goes on serving", run_name(run, node));
}

static void node_silently_differs_twice(struct run *run)
{
    stage_open_running(run, stage_options(run->seed % 2 ? 3 : 5));
    int node = draw_node(run);
    uint64_t old_id = roster_member(run, node)->id;
    make_differ(run, node);
    server_start(run, node);
    await_new_voter(run, node, old_id);
    stage_recover(run);

    make_differ(run, node);
    server_start(run, node);
    REQUIRE(run, server_of(run, node)->is_ruined, "%s starts again", run_name(run, node));
}

static void lose_directory(struct run *run, int node)
{
    struct sim_node *machine = run_node(run, node);
    sim_node_crash(machine, SIM_KILL);
    if (one_in(run, 2)) {
        sim_node_wipe(machine);
        server_of(run, node)->was_wiped = true;
        return;
    }
    server_of(run, node)->is_damaged = true;
    sim_disk_truncate(machine->disk, state_file_name(0).text, 0);
    sim_disk_truncate(machine->disk, state_file_name(1).text, 0);
}

static void two_of_five_are_repaired_in_turn(struct run *run)
{
    stage_open_running(run, stage_options(5));
    int first = draw_node(run);
    int second = stage_after(run, first, 1 + (int)draw(run, 4));
    uint64_t old_ids[] = {roster_member(run, first)->id, roster_member(run, second)->id};
    lose_directory(run, first);
    lose_directory(run, second);
    servers_start_all(run);
    stage_wait(run, 9900);
    REQUIRE(run, !roster_has_changed(run), "a member is replaced too soon");
    stage_start_traffic(run, EVERY);
    uint64_t deadline_us = run_after_ms(run, RECOVERY_MS);
    while (run->tally.counts[TALLY_MEMBERSHIP_CHANGE] < 4) {
        REQUIRE(run,
                roster_member(run, first)->role == MEMBER_VOTER ||
                    roster_member(run, second)->role == MEMBER_VOTER,
                "two nodes are repaired at once");
        stage_step(run, deadline_us, "two repairs");
    }
    await_new_voter(run, first, old_ids[0]);
    await_new_voter(run, second, old_ids[1]);
}

/* The starved voter keeps its links, but what it reports is never fresh for long. */
static void repair_beside_a_starved_voter(struct run *run)
{
    int leader = stage_open_running(run, stage_options(5));
    int node = stage_after(run, leader, 1);
    int starved = stage_after(run, leader, 2);
    uint64_t old_id = roster_member(run, node)->id;
    nemesis_inject(run, FAULT_STARVATION, starved, 2 * (REPAIR_MS + RECOVERY_MS));
    run_node(run, starved)->machine.starved_ms = 1000 + draw(run, 500);
    lose_directory(run, node);
    server_start(run, node);
    await_new_voter(run, node, old_id);
}

/* The last writes are on the leader and on the node that is put back. The third has none of them,
 * and must not be elected with that node's vote. */
static void old_copy_meets_a_new_leader(struct run *run)
{
    int leader = stage_open_running(run, stage_options(3));
    int node = stage_after(run, leader, 1);
    int witness = stage_after(run, leader, 2);
    uint64_t old_id = roster_member(run, node)->id;
    struct sim_disk *copy = sim_disk_copy(run_node(run, node)->disk, run->seed);
    stage_write(run, leader, 1 + draw(run, 20));
    sim_network_block(&run->world->network, leader, witness, NEVER);
    stage_write(run, leader, 1 + draw(run, 20));
    stage_wait(run, 100);
    sim_node_crash(run_node(run, leader), SIM_KILL);
    sim_node_swap_disk(run_node(run, node), copy);
    server_of(run, node)->was_put_back = true;
    sim_network_unblock_all(&run->world->network);
    for (int start = 0; start < 2; start++) {
        server_start(run, node);
        stage_wait(run, 1000);
    }
    REQUIRE(run, servers_leader(run) == NO_PEER, "the old copy has helped to elect a leader");
    server_start(run, leader);
    await_new_voter(run, node, old_id);
}

const struct scenario repair_scenarios[] = {
    {"node-silently-differs-twice", node_silently_differs_twice, 8},
    {"two-of-five-are-repaired-in-turn", two_of_five_are_repaired_in_turn, 8},
    {"repair-beside-a-starved-voter", repair_beside_a_starved_voter, 12},
    {"old-copy-meets-a-new-leader", old_copy_meets_a_new_leader, 8},
    {0},
};
