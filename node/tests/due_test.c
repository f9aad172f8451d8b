/* ZPOPDUE and BZPOPDUE. */
#include "node/tests/both_forms.h"
#include "node/tests/fake_scripts.h"

static void only_what_is_due_is_taken(void **state)
{
    fake_advance(*state, 100);
    EXPECT("*0", "ZPOPDUE q 5");
    EXPECT(":4", "ZADD q -inf a 99 b 100 c 100.5 d");
    EXPECT("*0", "ZPOPDUE q 0");
    EXPECT("*2 $1 a $4 -inf", "ZPOPDUE q 1");
    EXPECT("*4 $1 b $2 99 $1 c $3 100", "ZPOPDUE q 5");
    EXPECT("*0", "ZPOPDUE q 5");
    fake_advance(*state, 101);
    ask(state, "HELLO 3");
    EXPECT("*1 *2 $1 d ,100.5 :0", "ONCE t ZPOPDUE q 5\nEXISTS q");
}

static void a_lease_is_a_change_of_score(void **state)
{
    fake_advance(*state, 100);
    EXPECT(":3 *1 :1", "ZADD q 1 a 2 b 3 c\nZPEXPIRE q 900 MEMBERS 1 a");
    EXPECT("*4 $1 a $1 1 $1 b $1 2", "ZPOPDUE q 2 LEASE 50");
    EXPECT("*6 $1 c $1 3 $1 a $3 150 $1 b $3 150", "ZRANGE q 0 -1 WITHSCORES");
    EXPECT("*1 :900 :2", "ZPTTL q MEMBERS 1 a\nZREM q b c");
    EXPECT("*0", "ZPOPDUE q 2 LEASE 50");
    fake_advance(*state, 150);
    EXPECT("*2 $1 a $3 150 $3 151", "ZPOPDUE q 2 lease 1\nZSCORE q a");
}

static void bad_arguments_are_refused(void **state)
{
    EXPECT("-ERR value is out of range, must be positive", "ZPOPDUE q -1");
    EXPECT("-ERR value is out of range, must be positive", "BZPOPDUE q 0 1");
    EXPECT("-ERR timeout is negative", "BZPOPDUE q 1 -1");
    EXPECT(SYNTAX, "ZPOPDUE q 1 LEASE");
    EXPECT(SYNTAX, "BZPOPDUE q 1 1 FOR 1");
    EXPECT("-ERR LEASE must be a number of milliseconds from 1 to 70368744177664",
           "ZPOPDUE q 1 LEASE 0");
    EXPECT("+OK", "LB.CREATE w WINDOW 1h");
    ask(state, "ZPOPDUE w 1 LEASE 5");
    assert_received_part(client_of(state), "-ERR LEASE sets scores");
}

static void it_does_not_wait_in_a_transaction_or_a_script(void **state)
{
    EXPECT(":1 +OK +QUEUED *1 *-1", "ZADD q 5 a\nMULTI\nBZPOPDUE q 1 0\nEXEC");
    assert_eval(*state, client_of(state), "return redis.call('bzpopdue', 'q', 1, 0)", "$-1");
}

static struct fake_client *waiter(struct fake_cluster *cluster, const char *command)
{
    struct fake_client *client = fake_connect(cluster);
    assert_exchange(cluster, client, command, "");
    return client;
}

/* Time passes with nothing proposed, until a round is, which gets that stamp. */
static void expect_round_after(struct fake_cluster *cluster, uint64_t wait_ms, int64_t stamp_ms)
{
    fake_wait(cluster, wait_ms - 1);
    assert_int_equal(cluster->applier.proposals.count, 0);
    fake_wait(cluster, 1);
    assert_int_equal(cluster->applier.proposals.count, 1);
    fake_advance(cluster, stamp_ms);
    fake_commit(cluster);
    fake_turn(cluster);
}

static void a_waiter_wakes_when_time_reaches_the_lowest_score(void **state)
{
    struct fake_client *first = waiter(*state, "BZPOPDUE q 5 0 LEASE 300\n");
    struct fake_client *second = waiter(*state, "BZPOPDUE q 5 0\n");
    EXPECT(":2", "ZADD q 5000 a 9000 b");
    expect_round_after(*state, 5000, 5000);
    assert_received(first, "*2 $1 a $4 5000");
    assert_received(second, "");
    expect_round_after(*state, 300, 5300);
    assert_received(second, "*2 $1 a $4 5300");
}

static void a_waiter_wakes_when_a_member_is_added_or_rescored(void **state)
{
    EXPECT(":1", "ZADD q 9000 a");
    struct fake_client *client = waiter(*state, "BZPOPDUE q 5 0\nBZPOPDUE q 5 0\n");
    EXPECT(":1", "ZADD q 0 b");
    assert_received(client, "*2 $1 b $1 0");
    EXPECT("$1 0", "ZINCRBY q -9000 a");
    assert_received(client, "*2 $1 a $1 0");
}

static void a_round_that_came_too_early_shows_how_long_to_wait(void **state)
{
    EXPECT(":1", "ZADD q 5000 a");
    struct fake_client *client = waiter(*state, "BZPOPDUE q 1 0\n");
    expect_round_after(*state, 5000, 4600);
    assert_received(client, "");
    expect_round_after(*state, 400, 5000);
    assert_received(client, "*2 $1 a $4 5000");
}

static void it_times_out_beside_members_that_are_not_due(void **state)
{
    EXPECT(":1", "ZADD q 5000 a");
    struct fake_client *client = waiter(*state, "BZPOPDUE q 1 0.5\n");
    fake_wait(*state, 502);
    assert_received(client, "*-1");
}

static void other_waiters_on_the_key_take_what_is_not_due(void **state)
{
    struct fake_client *due = waiter(*state, "BZPOPDUE q 1 0\n");
    struct fake_client *any = waiter(*state, "BZPOPMIN q 0\nBZPOPMIN q 0\n");
    EXPECT(":1", "ZADD q 5000 a");
    assert_received(any, "*3 $1 q $1 a $4 5000");
    EXPECT(":1", "ZADD q 0 b");
    assert_received(due, "*2 $1 b $1 0");
    assert_received(any, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_BOTH_FORMS(only_what_is_due_is_taken),
        IN_BOTH_FORMS(a_lease_is_a_change_of_score),
        IN_BOTH_FORMS(bad_arguments_are_refused),
        IN_BOTH_FORMS(it_does_not_wait_in_a_transaction_or_a_script),
        IN_BOTH_FORMS(a_waiter_wakes_when_time_reaches_the_lowest_score),
        IN_BOTH_FORMS(a_waiter_wakes_when_a_member_is_added_or_rescored),
        IN_BOTH_FORMS(a_round_that_came_too_early_shows_how_long_to_wait),
        IN_BOTH_FORMS(it_times_out_beside_members_that_are_not_due),
        IN_BOTH_FORMS(other_waiters_on_the_key_take_what_is_not_due),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
