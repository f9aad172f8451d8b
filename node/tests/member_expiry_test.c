/* ZEXPIRE and its kin, against the replies that Redis 8.8 gives to the HEXPIRE family. */
#include "node/tests/both_forms.h"
#include "node/tests/fake_scripts.h"

static void a_member_lives_until_log_time_reaches_its_deadline(void **state)
{
    fake_advance(*state, 1000);
    EXPECT(":3", "ZADD z 1 a 2 b 3 c");
    EXPECT("*3 :1 :1 :-2", "ZPEXPIRE z 1100 MEMBERS 3 a a x");
    EXPECT("*1 :1", "ZEXPIREAT z 5 MEMBERS 1 b");
    EXPECT("*4 :2 :4 :-1 :-2", "ZTTL z MEMBERS 4 a b c x");
    EXPECT("$1 9", "ZINCRBY z 8 a");
    fake_advance(*state, 2099);
    EXPECT("*1 :1", "ZPTTL z MEMBERS 1 a");
    EXPECT(":2", "ZRANK z a");
    fake_advance(*state, 2100);
    EXPECT("*2 $1 b $1 c", "ZRANGE z 0 -1");
    EXPECT(":1", "ZADD z 1 a");
    EXPECT("*4 :-1 :1 :-1 :-2", "ZPERSIST z MEMBERS 4 a b b x");
    fake_advance(*state, 9000);
    EXPECT("*3 :1 :1 :1", "ZEXPIRE z 1 MEMBERS 3 a b c");
    fake_advance(*state, 10000);
    EXPECT(":0", "EXISTS z");
}

static void a_missing_key_has_no_members(void **state)
{
    EXPECT("*2 :-2 :-2", "ZEXPIRE z 10 MEMBERS 2 a b");
    EXPECT("*2 :-2 :-2", "ZTTL z MEMBERS 2 a b");
    EXPECT("*2 :-2 :-2", "ZPERSIST z MEMBERS 2 a b");
    EXPECT(":0", "EXISTS z");
}

static void conditions_take_no_deadline_for_the_latest(void **state)
{
    EXPECT(":2", "ZADD z 1 a 2 b");
    EXPECT("*1 :1", "ZEXPIREAT z 50 NX MEMBERS 1 a");
    EXPECT("*2 :0 :0", "ZEXPIREAT z 50 GT MEMBERS 2 a b");
    EXPECT("*2 :1 :0", "ZEXPIREAT z 60 gt MEMBERS 2 a b");
    EXPECT("*2 :1 :0", "ZEXPIREAT z 40 MEMBERS 2 a b XX");
    EXPECT("*1 :0", "ZEXPIREAT z 0 NX NX MEMBERS 1 a");
    EXPECT("*2 :0 :1", "ZEXPIREAT z 40 LT MEMBERS 2 a b");
}

static void a_time_that_has_come_removes_the_member(void **state)
{
    fake_advance(*state, 5000);
    EXPECT(":2", "ZADD z 1 a 2 b");
    EXPECT("*4 :2 :-2 :2 :-2", "ZEXPIREAT z 5 MEMBERS 4 a a b b");
    EXPECT(":0", "EXISTS z");
    EXPECT("+OK :1", "LB.CREATE z ASC\nZADD z 1 a");
    EXPECT("*1 :2", "ZEXPIRE z 0 MEMBERS 1 a");
    EXPECT(":1", "EXISTS z");
}

static void bad_arguments_are_refused(void **state)
{
    fake_advance(*state, 1000);
    EXPECT(":1", "ZADD z 1 a");
    EXPECT("*1 :1", "ZPEXPIREAT z 70368744177663 MEMBERS 1 a");
    EXPECT("-ERR invalid expire time in 'zpexpireat' command",
           "ZPEXPIREAT z 70368744177664 MEMBERS 1 a");
    EXPECT("-ERR invalid expire time in 'zexpire' command", "ZEXPIRE no 70368744177 MEMBERS 1 a");
    EXPECT("-ERR invalid expire time in 'zpexpire' command",
           "ZPEXPIRE z 9223372036854775807 MEMBERS 1 a");
    EXPECT("-ERR invalid expire time, must be >= 0", "ZEXPIRE z -1 MEMBERS 1 a");
    EXPECT("-ERR Multiple condition flags specified", "ZEXPIRE z 1 XX GT MEMBERS 1 a");
    EXPECT("-ERR unknown argument: b", "ZEXPIRE z 1 MEMBERS 1 a b");
    EXPECT("-ERR Number of members must be a positive integer", "ZEXPIRE z 1 NX NX MEMBERS");
    EXPECT("-ERR Number of members must be a positive integer", "ZTTL z MEMBERS 0 a");
    EXPECT("-ERR Number of members must match the number of arguments", "ZEXPIRE z 1 MEMBERS 2 a");
    EXPECT("-ERR Number of members must match the number of arguments", "ZTTL z MEMBERS 1 a b");
    EXPECT("-ERR Mandatory argument MEMBERS is missing or not at the right position",
           "ZEXPIRE z 1 NX NX NX");
    EXPECT("+OK", "LB.CREATE w WINDOW 1h");
    ask(state, "ZEXPIRE w 1 MEMBERS 1 a");
    assert_received_part(client_of(state), "-ERR members of a board with WINDOW");
}

static void it_works_in_transactions_scripts_and_once(void **state)
{
    EXPECT(":1", "ZADD z 1 a");
    EXPECT("+OK +QUEUED +QUEUED *2 *1 :1 *1 :7",
           "MULTI\nZEXPIRE z 7 MEMBERS 1 a\nZTTL z MEMBERS 1 a\nEXEC");
    EXPECT("*1 :1 *1 :1", "ONCE t ZPERSIST z MEMBERS 1 a\nONCE t ZPERSIST z MEMBERS 1 a");
    assert_eval(*state, client_of(state), "return redis.call('zttl', 'z', 'members', 1, 'a')",
                "*1 :-1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_BOTH_FORMS(a_member_lives_until_log_time_reaches_its_deadline),
        IN_BOTH_FORMS(a_missing_key_has_no_members),
        IN_BOTH_FORMS(conditions_take_no_deadline_for_the_latest),
        IN_BOTH_FORMS(a_time_that_has_come_removes_the_member),
        IN_BOTH_FORMS(bad_arguments_are_refused),
        IN_BOTH_FORMS(it_works_in_transactions_scripts_and_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
