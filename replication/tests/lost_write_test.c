/* When a node that dropped its last write may stop acting as if it had it. */
#include <setjmp.h>

#include "replication/replica/lost_write.h"

#include <cmocka.h>

static void report(struct lost_write *lost_write, struct core *core, int peer, uint64_t last_index)
{
    Wire__LogReport answer = {.round = lost_write->round, .last_index = last_index, .last_term = 1};
    lost_write_take_report(lost_write, core, peer, &answer);
    core->alarm.now_ms += HEARTBEAT_MS;
    lost_write_turn(lost_write, core);
}

static void it_takes_two_full_rounds_in_which_no_voter_has_the_write(void **state)
{
    (void)state;
    struct network network = {0};
    struct lost_write lost_write = {0};
    struct core core = {
        .identity.voters = peer_bit(SELF) | peer_bit(1) | peer_bit(2),
        .journal.state.lost = {9, 1},
    };
    core.links = links_create(&core.identity, NULL, &network, NULL);

    /* How far the second voter's log goes in each round, and what is then still feared lost. */
    const uint64_t rounds[][2] = {{5, 9}, {9, 9}, {5, 9}, {5, 5}};
    for (int round = 0; round < 4; round++) {
        report(&lost_write, &core, 1, 4);
        assert_int_equal(core.journal.state.lost.index, 9);
        report(&lost_write, &core, 2, rounds[round][0]);
        assert_int_equal(core.journal.state.lost.index, rounds[round][1]);
    }
    links_destroy(core.links);
}

static void a_voter_that_knows_of_a_later_membership_does_not_end_a_round(void **state)
{
    (void)state;
    struct lost_write lost_write = {0};
    struct core core = {.identity.latest_at.index = 3};
    lost_write_take_report(&lost_write, &core, 1, &(Wire__LogReport){.membership_index = 3});
    lost_write_take_report(&lost_write, &core, 2, &(Wire__LogReport){.membership_index = 4});
    assert_int_equal(lost_write.reported, peer_bit(1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_takes_two_full_rounds_in_which_no_voter_has_the_write),
        cmocka_unit_test(a_voter_that_knows_of_a_later_membership_does_not_end_a_round),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
