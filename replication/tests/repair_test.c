/* Directories that are lost, damaged, rewound or copied, on a simulated cluster. */
#include "replication/replica/membership/replacement.h"
#include "replication/storage/files.h"
#include "replication/tests/toy_site.h"

enum {
    A,
    B,
    C,
    D,
    E,
    NODE_COUNT,

    REPAIR_MS = REPLACEMENT_ABSENCE_MS + 3000,
};

static struct sim_node *node_at(const struct site *site, int node)
{
    return toy_node(site->cluster, node);
}

static void wait_ms(const struct site *site, uint64_t duration_ms)
{
    sim_world_run(site->cluster->world, duration_ms);
}

static void lead_from(const struct site *site, int node)
{
    assert_int_equal(toy_await(site->cluster, toy_change(site->cluster, node, CHANGE_LEAD, node)),
                     TOY_DONE);
    toy_settle(site->cluster, TOY_TIMEOUT_MS);
}

static void join(const struct site *site, int node)
{
    toy_start(site->cluster, node);
    wait_ms(site, 500);
    toy_settle(site->cluster, TOY_TIMEOUT_MS);
}

/* A leads. */
static struct site *found_at_version(int founder_count, uint32_t version)
{
    struct sim_options options = toy_options();
    options.node_count = NODE_COUNT;
    options.founder_count = founder_count;
    struct site *site = site_open(options);
    node_at(site, A)->max_cluster_version = version;
    for (int node = A; node < founder_count; node++)
        toy_start(site->cluster, node);
    toy_settle(site->cluster, 5000);
    lead_from(site, A);
    wait_ms(site, 300);
    return site;
}

static struct site *found(int founder_count)
{
    return found_at_version(founder_count, CLUSTER_VERSION_NEWEST);
}

static void assert_logged(const struct site *site, const char *text)
{
    if (times_logged(site, text) == 0)
        fail_msg("nobody says '%s'", text);
}

static void assert_stopped(const struct site *site, int node, const char *reason)
{
    assert_false(sim_node_is_up(node_at(site, node)));
    assert_non_null(strstr(site->cluster->nodes[node].failure.text, reason));
}

static void assert_refuses_to_start(const struct site *site, int node, const char *reason)
{
    struct error error;
    assert_false(sim_node_start(node_at(site, node), &error));
    assert_non_null(strstr(error.text, reason));
}

static void assert_in_no_cluster(const struct site *site, int node)
{
    assert_true(sim_node_is_up(node_at(site, node)));
    assert_int_equal(toy_status(site->cluster, node)->cluster_id, 0);
}

static uint64_t id_of(const struct site *site, int node)
{
    return toy_status(site->cluster, node)->node_id;
}

static void assert_replaced(const struct site *site, int node, uint64_t old_id,
                            enum member_role role)
{
    toy_settle(site->cluster, TOY_TIMEOUT_MS);
    assert_int_not_equal(id_of(site, node), old_id);
    assert_int_equal(toy_member(site->cluster, node, node)->member.id, id_of(site, node));
    assert_int_equal(toy_member(site->cluster, node, node)->member.role, role);
}

static void crash(const struct site *site, int node)
{
    sim_node_crash(node_at(site, node), SIM_KILL);
}

static void wipe(const struct site *site, int node)
{
    crash(site, node);
    sim_node_wipe(node_at(site, node));
}

/* In the first write of its log. */
static void damage(const struct site *site, int node)
{
    crash(site, node);
    sim_disk_flip_bit(node_at(site, node)->disk, segment_file_name(1).text, 8 * 150);
}

static size_t count_files(const struct sim_disk *disk, const char *prefix)
{
    size_t count = 0;
    for (size_t i = 0; i < sim_disk_file_count(disk); i++)
        count += strncmp(sim_disk_file_name(disk, i), prefix, strlen(prefix)) == 0;
    return count;
}

static void assert_set_aside(const struct sim_disk *before, const struct sim_disk *after)
{
    for (size_t i = 0; i < sim_disk_file_count(before); i++) {
        const char *name = sim_disk_file_name(before, i);
        bool is_kept = false;
        for (size_t j = 0; j < sim_disk_file_count(after); j++) {
            const char *path = sim_disk_file_name(after, j);
            is_kept |=
                strchr(path, '/') != NULL && strcmp(strchr(path, '/') + 1, name) == 0 &&
                slice_equal(sim_disk_file_bytes(before, name), sim_disk_file_bytes(after, path));
        }
        assert_true(is_kept);
    }
}

static void a_wiped_node_replaces_its_old_self_after_ten_seconds(void **state)
{
    struct site *site = *state = found(3);
    uint64_t old_id = id_of(site, C);
    wipe(site, C);
    toy_start(site->cluster, C);
    wait_ms(site, REPLACEMENT_ABSENCE_MS - 100);
    assert_in_no_cluster(site, C);
    assert_logged(site, "no link to any voter for 10 s");
    wait_ms(site, 2500);
    assert_replaced(site, C, old_id, MEMBER_VOTER);
}

static void a_repair_may_be_cut_short_at_any_step(void **state)
{
    (void)state;
    bool survived = false;
    for (uint64_t step = 0; !survived; step++) {
        struct site *site = found(3);
        struct sim_node *node = node_at(site, C);
        uint64_t old_id = id_of(site, C);
        damage(site, C);
        sim_node_crash(node, SIM_POWER_LOSS);
        struct sim_disk *before = sim_disk_copy(node->disk, 1);
        wait_ms(site, REPLACEMENT_ABSENCE_MS + 200);
        sim_node_doom(node, step % 2 == 0 ? SIM_POWER_LOSS : SIM_KILL, step / 2);
        struct error error;
        if (sim_node_start(node, &error))
            wait_ms(site, 300);
        survived = sim_node_is_up(node);
        assert_true(!survived || toy_status(site->cluster, C)->cluster_id != 0);
        sim_node_crash(node, step % 2 == 0 ? SIM_POWER_LOSS : SIM_KILL);
        toy_start(site->cluster, C);
        wait_ms(site, 2000);
        if (toy_status(site->cluster, C)->cluster_id == 0)
            wait_ms(site, REPAIR_MS); /* it had no store for the new id, so it has drawn another */
        assert_replaced(site, C, old_id, MEMBER_VOTER);
        assert_set_aside(before, node->disk);
        sim_disk_destroy(before);
        site_tear_down((void **)&site);
    }
}

static void a_damaged_snapshot_is_repaired_too(void **state)
{
    struct site *site = *state = found(3);
    uint64_t old_id = id_of(site, C);
    site->cluster->snapshot_padding = 4096;
    assert_int_equal(toy_await(site->cluster, toy_snapshot(site->cluster, C)), TOY_DONE);
    struct file_name name = snapshot_file_name(toy_status(site->cluster, C)->snapshot_index);
    crash(site, C);
    sim_disk_flip_bit(node_at(site, C)->disk, name.text, 8 * 3000);
    toy_start(site->cluster, C);
    wait_ms(site, REPAIR_MS);
    assert_replaced(site, C, old_id, MEMBER_VOTER);
}

static void a_member_keeps_its_role_whatever_its_command_line(void **state)
{
    struct site *site = *state = found(3);
    assert_int_equal(toy_await(site->cluster, toy_change(site->cluster, A, CHANGE_DEMOTE, C)),
                     TOY_DONE);
    uint64_t old_id = id_of(site, C);
    wipe(site, C);
    toy_start(site->cluster, C);
    wait_ms(site, REPAIR_MS);
    assert_replaced(site, C, old_id, MEMBER_REPLICA);
}

static void without_a_majority_nothing_moves_and_the_old_files_can_serve_again(void **state)
{
    for (int voters = 2; voters <= 3; voters++) {
        struct site *site = *state = found(voters);
        uint64_t old_id = id_of(site, B);
        for (int node = B; node < voters; node++) {
            damage(site, node);
            toy_start(site->cluster, node);
        }
        wait_ms(site, 2 * REPAIR_MS);
        assert_logged(site, "waiting for a healthy majority");
        for (int node = B; node < voters; node++) {
            assert_in_no_cluster(site, node);
            assert_int_equal(count_files(node_at(site, node)->disk, SET_ASIDE_PREFIX), 0);
        }
        damage(site, B); /* which flips the bit back */
        toy_start(site->cluster, B);
        wait_ms(site, REPAIR_MS);
        toy_settle(site->cluster, TOY_TIMEOUT_MS);
        assert_int_equal(id_of(site, B), old_id);
        if (voters == 2)
            site_tear_down(state);
    }
}

static void founders_that_have_heard_of_their_cluster_found_no_other(void **state)
{
    struct site *site = *state = found(3);
    for (int node = A; node <= C; node++) {
        wipe(site, node);
        toy_start(site->cluster, node);
        wait_ms(site, 1000);
    }
    for (int node = A; node <= C; node++) {
        crash(site, node);
        toy_start(site->cluster, node);
    }
    wait_ms(site, REPAIR_MS);
    for (int node = A; node <= C; node++)
        assert_in_no_cluster(site, node);
}

static void damage_on_every_node_makes_no_empty_cluster(void **state)
{
    struct site *site = *state = found(3);
    for (int node = A; node <= C; node++)
        damage(site, node);
    for (int node = A; node <= C; node++)
        toy_start(site->cluster, node);
    wait_ms(site, 2 * REPAIR_MS);
    for (int node = A; node <= C; node++)
        assert_in_no_cluster(site, node);
}

static void a_lone_founder_that_is_wiped_waits_for_its_cluster_however_late(void **state)
{
    struct site *site = *state = found(1);
    join(site, B);
    join(site, C);
    uint64_t old_id = id_of(site, A);
    wipe(site, A);
    sim_node_isolate(node_at(site, A));
    toy_start(site->cluster, A);
    wait_ms(site, REPAIR_MS);
    assert_in_no_cluster(site, A);
    assert_logged(site, "rankd init --dir");
    sim_network_unblock_all(&site->cluster->world->network);
    wait_ms(site, 3000);
    assert_replaced(site, A, old_id, MEMBER_VOTER);
}

static void a_node_that_has_always_been_alone_refuses_its_damaged_files(void **state)
{
    struct site *site = *state = found(1);
    damage(site, A);
    assert_refuses_to_start(site, A, "rankd restore");
}

static void a_joiner_is_repaired_though_its_contact_has_left(void **state)
{
    struct site *site = *state = found(3);
    join(site, D);
    assert_int_equal(toy_await(site->cluster, toy_change(site->cluster, B, CHANGE_REMOVE, A)),
                     TOY_DONE);
    uint64_t old_id = id_of(site, D);
    wipe(site, D);
    toy_start(site->cluster, D);
    wait_ms(site, REPAIR_MS);
    assert_replaced(site, D, old_id, MEMBER_VOTER);
}

static void a_joiner_is_repaired_though_its_contact_was_behind_and_fell_silent(void **state)
{
    struct site *site = *state = found(3);
    sim_network_block(&site->cluster->world->network, A, C, NEVER);
    sim_network_block(&site->cluster->world->network, B, C, NEVER);
    sim_network_block(&site->cluster->world->network, D, C, NEVER);
    node_at(site, D)->as_replica = true;
    toy_start(site->cluster, D);
    wait_ms(site, 1000);
    uint64_t old_id = id_of(site, D);
    wipe(site, D);
    sim_network_unblock_all(&site->cluster->world->network);
    sim_network_block(&site->cluster->world->network, A, C, NEVER);
    sim_network_block(&site->cluster->world->network, B, C, NEVER);
    node_at(site, D)->contact = site->cluster->world->network.ports[C].address;
    toy_start(site->cluster, D);
    wait_ms(site, 1000);
    crash(site, C);
    wait_ms(site, REPAIR_MS);
    assert_replaced(site, D, old_id, MEMBER_REPLICA);
}

static void a_member_that_any_voter_can_reach_is_not_replaced(void **state)
{
    struct site *site = *state = found(3);
    sim_network_block(&site->cluster->world->network, A, C, NEVER);
    sim_network_block(&site->cluster->world->network, C, A, NEVER);
    node_at(site, D)->machine.name[0] = 'c';
    toy_start(site->cluster, D);
    wait_ms(site, 2 * REPAIR_MS);
    assert_in_no_cluster(site, D);
    assert_true(sim_node_is_up(node_at(site, C)));
}

static void a_removed_node_does_not_come_back_on_its_damaged_directory(void **state)
{
    struct site *site = *state = found(3);
    damage(site, C);
    assert_int_equal(toy_await(site->cluster, toy_change(site->cluster, A, CHANGE_REMOVE, C)),
                     TOY_DONE);
    for (int start = 0; start < 2; start++) {
        toy_start(site->cluster, C);
        wait_ms(site, REPAIR_MS);
        assert_stopped(site, C, "has been removed");
        assert_int_equal(toy_status(site->cluster, A)->member_count, 2);
    }
    assert_int_equal(count_files(node_at(site, C)->disk, SET_ASIDE_PREFIX), 0);
}

static void at_version_1_a_repair_takes_an_operator(void **state)
{
    struct site *site = *state = found_at_version(3, CLUSTER_VERSION_OLDEST);
    damage(site, C);
    assert_refuses_to_start(site, C, "RAFT REMOVE");
    wipe(site, C);
    toy_start(site->cluster, C);
    wait_ms(site, 1000);
    assert_stopped(site, C, "only from cluster version 2");
}

static void make_differ(const struct site *site, int node)
{
    site->cluster->nodes[node].digest_error = 1;
    toy_commit(site->cluster, A);
    wait_ms(site, 1000);
    assert_stopped(site, node, "differs");
}

static void a_node_is_repaired_for_differing_once_a_day(void **state)
{
    struct site *site = *state = found(3);
    for (int day = 0; day < 2; day++) {
        uint64_t old_id = id_of(site, C);
        node_at(site, C)->machine.wall_error_ms = day * INT64_C(86400000);
        make_differ(site, C);
        toy_start(site->cluster, C);
        wait_ms(site, REPAIR_MS);
        assert_replaced(site, C, old_id, MEMBER_VOTER);
    }
    make_differ(site, C);
    assert_refuses_to_start(site, C, "second time in a day");
    node_at(site, C)->machine.wall_error_ms *= 3;
    assert_refuses_to_start(site, C, "second time in a day");
}

static void an_old_copy_is_caught_even_after_all_have_restarted(void **state)
{
    struct site *site = *state = found(3);
    uint64_t old_id = id_of(site, C);
    struct sim_disk *copy = sim_disk_copy(node_at(site, C)->disk, 1);
    toy_settle(site->cluster, TOY_TIMEOUT_MS);
    wait_ms(site, 500);
    sim_node_swap_disk(node_at(site, C), copy);
    crash(site, A);
    crash(site, B);
    toy_start(site->cluster, B);
    toy_start(site->cluster, C);
    wait_ms(site, 1000);
    assert_stopped(site, C, "is an old copy");
    toy_start(site->cluster, A);
    toy_start(site->cluster, C);
    wait_ms(site, REPAIR_MS);
    assert_replaced(site, C, old_id, MEMBER_VOTER);
}

/* B is down meanwhile, so it has no evidence. */
static struct sim_disk *copy_behind_the_back_of_b(const struct site *site)
{
    crash(site, B);
    return sim_disk_copy(node_at(site, C)->disk, 1);
}

static void an_old_copy_that_goes_unnoticed_does_not_repeat_an_incarnation(void **state)
{
    struct site *site = *state = found(3);
    struct sim_disk *copy = copy_behind_the_back_of_b(site);
    for (int start = 0; start < 2; start++) {
        crash(site, C);
        toy_start(site->cluster, C);
        toy_commit(site->cluster, C);
    }
    toy_start(site->cluster, B);
    sim_node_swap_disk(node_at(site, C), copy);
    toy_settle(site->cluster, 5000);
    crash(site, A);
    toy_start(site->cluster, C);
    toy_settle(site->cluster, 5000);
}

static void a_node_keeps_committed_entries_that_a_leader_lacks(void **state)
{
    for (int restarts = 0; restarts < 2; restarts++) {
        struct site *site = *state = found(3);
        struct sim_disk *copy = copy_behind_the_back_of_b(site);
        /* Not a write, whose loss would fail the toy's own checks. */
        assert_int_equal(toy_await(site->cluster, toy_change(site->cluster, A, CHANGE_DEMOTE, B)),
                         TOY_DONE);
        wait_ms(site, 10);
        uint64_t index = toy_status(site->cluster, A)->commit_index;
        wait_ms(site, 500);
        sim_node_isolate(node_at(site, A));
        sim_node_swap_disk(node_at(site, C), copy);
        toy_start(site->cluster, B);
        toy_start(site->cluster, C);
        wait_ms(site, 2000);
        if (toy_leader(site->cluster) == C) { /* A would not link with it */
            toy_change(site->cluster, C, CHANGE_LEAD, B);
            wait_ms(site, 500);
        }
        if (restarts > 0) {
            crash(site, A);
            toy_start(site->cluster, A);
        }
        sim_network_block(&site->cluster->world->network, A, B, 0);
        sim_network_block(&site->cluster->world->network, B, A, 0);
        wait_ms(site, 3000);
        assert_stopped(site, A, "keeps them");
        assert_refuses_to_start(site, A, "keeps them");

        struct store_contents contents;
        struct error error;
        store_close(store_examine(sim_disk_interface(node_at(site, A)->disk), &contents, &error));
        assert_int_equal(contents.terms[contents.term_count - 1].last_index, index);
        store_contents_release(&contents);
        if (restarts == 0)
            site_tear_down(state);
    }
}

static void a_second_process_on_a_copy_of_a_live_directory_is_turned_away(void **state)
{
    for (int original = A; original <= B; original++) {
        struct site *site = *state = found(3);
        uint64_t term = toy_status(site->cluster, A)->term;
        struct sim_node *twin = node_at(site, D);
        sim_node_swap_disk(twin, sim_disk_copy(node_at(site, original)->disk, 1));
        twin->machine.name[0] = node_at(site, original)->machine.name[0];
        toy_start(site->cluster, D);
        for (int round = 0; round < 50; round++) {
            toy_commit(site->cluster, original);
            wait_ms(site, 100);
        }
        assert_stopped(site, D, "another process is running as");
        assert_int_equal(toy_status(site->cluster, A)->term, term);
        assert_string_equal(toy_member(site->cluster, C, original)->member.address,
                            site->cluster->world->network.ports[original].address);
        if (original == A)
            site_tear_down(state);
    }
}

static void a_torn_tail_that_holds_up_an_election_is_explained(void **state)
{
    struct site *site = *state = found(3);
    crash(site, C);
    toy_write(site->cluster, A, 2000);
    wait_ms(site, 20);
    crash(site, A);
    crash(site, B);
    struct sim_disk *disk = node_at(site, B)->disk;
    struct slice bytes = sim_disk_file_bytes(disk, segment_file_name(1).text);
    while (bytes.data[bytes.size - 1] == 0)
        bytes.size--;
    sim_disk_flip_bit(disk, segment_file_name(1).text, 8 * (bytes.size - 1000));
    toy_start(site->cluster, B);
    toy_start(site->cluster, C);
    wait_ms(site, 4000);
    assert_int_equal(toy_leader(site->cluster), NO_PEER);
    assert_logged(site, "without a: this node dropped a torn tail");
    toy_start(site->cluster, A);
    toy_settle(site->cluster, 5000);
}

static void a_change_of_members_that_holds_up_an_election_is_explained(void **state)
{
    struct site *site = *state = found(3);
    sim_network_block(&site->cluster->world->network, A, B, NEVER);
    toy_change(site->cluster, A, CHANGE_DEMOTE, C);
    wait_ms(site, 20);
    crash(site, B);
    wait_ms(site, 5000);
    assert_int_equal(toy_leader(site->cluster), NO_PEER);
    assert_logged(site, "without b: the change of members");
    sim_network_unblock_all(&site->cluster->world->network);
    toy_start(site->cluster, B);
    toy_settle(site->cluster, 5000);
}

#define TEST(name) cmocka_unit_test_teardown(name, site_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_wiped_node_replaces_its_old_self_after_ten_seconds),
        cmocka_unit_test(a_repair_may_be_cut_short_at_any_step),
        TEST(a_damaged_snapshot_is_repaired_too),
        TEST(a_member_keeps_its_role_whatever_its_command_line),
        TEST(without_a_majority_nothing_moves_and_the_old_files_can_serve_again),
        TEST(founders_that_have_heard_of_their_cluster_found_no_other),
        TEST(damage_on_every_node_makes_no_empty_cluster),
        TEST(a_lone_founder_that_is_wiped_waits_for_its_cluster_however_late),
        TEST(a_node_that_has_always_been_alone_refuses_its_damaged_files),
        TEST(a_joiner_is_repaired_though_its_contact_has_left),
        TEST(a_joiner_is_repaired_though_its_contact_was_behind_and_fell_silent),
        TEST(a_member_that_any_voter_can_reach_is_not_replaced),
        TEST(a_removed_node_does_not_come_back_on_its_damaged_directory),
        TEST(at_version_1_a_repair_takes_an_operator),
        TEST(a_node_is_repaired_for_differing_once_a_day),
        TEST(an_old_copy_is_caught_even_after_all_have_restarted),
        TEST(an_old_copy_that_goes_unnoticed_does_not_repeat_an_incarnation),
        TEST(a_node_keeps_committed_entries_that_a_leader_lacks),
        TEST(a_second_process_on_a_copy_of_a_live_directory_is_turned_away),
        TEST(a_torn_tail_that_holds_up_an_election_is_explained),
        TEST(a_change_of_members_that_holds_up_an_election_is_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
