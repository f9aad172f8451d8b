/* When a node that dropped its last write may stop acting as if it had it. */
#include <setjmp.h>

#include "replication/replica/health/torn_tail.h"

#include <cmocka.h>

static void report(struct torn_tail *torn_tail, struct core *core, int peer, uint64_t last_index)
{
    Wire__LogReport answer = {.round = torn_tail->round, .last_index = last_index, .last_term = 1};
    torn_tail_take_report(torn_tail, core, peer, &answer);
    core->alarm.now_ms += HEARTBEAT_MS;
    torn_tail_turn(torn_tail, core);
}

static void it_takes_two_full_rounds_in_which_no_voter_has_the_write(void **state)
{
    (void)state;
    struct network network = {0};
    struct torn_tail torn_tail = {0};
    struct core core = {
        .identity.voters = peer_bit(SELF) | peer_bit(1) | peer_bit(2),
        .journal.state.torn_tail = {9, 1},
    };
    core.links = links_create(&core.identity, NULL, &network, NULL, &(struct membership){0}, NULL);

    /* How far the second voter's log goes in each round, and what is then still feared lost. */
    const uint64_t rounds[][2] = {{5, 9}, {9, 9}, {5, 9}, {5, 5}};
    for (int round = 0; round < 4; round++) {
        report(&torn_tail, &core, 1, 4);
        assert_int_equal(core.journal.state.torn_tail.index, 9);
        report(&torn_tail, &core, 2, rounds[round][0]);
        assert_int_equal(core.journal.state.torn_tail.index, rounds[round][1]);
    }
    links_destroy(core.links);
}

static void a_voter_that_knows_of_a_later_membership_does_not_end_a_round(void **state)
{
    (void)state;
    struct torn_tail torn_tail = {0};
    struct core core = {.identity.latest_at.index = 3};
    torn_tail_take_report(&torn_tail, &core, 1, &(Wire__LogReport){.membership_index = 3});
    torn_tail_take_report(&torn_tail, &core, 2, &(Wire__LogReport){.membership_index = 4});
    assert_int_equal(torn_tail.reported, peer_bit(1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_takes_two_full_rounds_in_which_no_voter_has_the_write),
        cmocka_unit_test(a_voter_that_knows_of_a_later_membership_does_not_end_a_round),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
