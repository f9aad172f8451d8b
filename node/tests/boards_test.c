/* Where boards meet the rest of the node. Their ranks and order are in boards_model_test.c. */
#include "node/commands/command.h"
#include "node/tests/both_forms.h"

#define HUGE "9223372036854775807"
#define BAD_CAP "-ERR CAP must be an integer from 1 to 200000000; leave it out for none"
#define INFO(order, ties, cap, size)                                                               \
    "*8 $5 order " order " $4 ties " ties " $3 cap " cap " $4 size " size

static struct keyspace *keyspace_of(void **state)
{
    return node_keyspace(((struct fake_cluster *)*state)->node);
}

static void bad_arguments_get_clear_errors_and_change_nothing(void **state)
{
    static const char *const cases[][2] = {
        {"LB.CREATE b CAP 0", BAD_CAP},
        {"LB.CREATE b CAP -1", BAD_CAP},
        {"LB.CREATE b CAP 4294967297", BAD_CAP},
        {"LB.CREATE b CAP", SYNTAX},
        {"LB.CREATE b ASC DESC", SYNTAX},
        {"LB.CREATE b CAP 1 CAP 2", SYNTAX},
        {"LB.CREATE b TIES LAST", "-ERR TIES must be MEMBER or FIRST"},
        {"LB.SUBMIT b MAX 1 a", "-ERR the word after the key must be SET, INCR or BEST"},
        {"LB.SUBMIT b SET nan a", "-ERR value is not a valid float"},
        {"LB.TOP b -1 1", "-ERR the offset must be an integer that is not negative"},
        {"LB.TOP b 0 -1", "-ERR the count must be an integer that is not negative"},
        {"LB.TOP b 0 1 RANKS", SYNTAX},
        {"LB.TOP b 0 1 RANKS fair", "-ERR RANKS must be ORDINAL, SHARED or DENSE"},
        {"LB.AROUND b a 1.5", "-ERR the radius must be an integer that is not negative"},
        {"LB.MEMBERS b a c", SYNTAX},
        {"LB.MEMBERS b RANKS DENSE", SYNTAX},
        {"LB.MEMBERS b RANKS DENSE MEMBERS", SYNTAX},
        {"LB.INFO b", "*-1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        EXPECT(cases[i][1], "%s", cases[i][0]);

    static const char *const typed[] = {"CREATE h",      "SUBMIT h SET 1 a", "TOP h 0 1",
                                        "INFO h",        "AROUND h a 1",     "MEMBERS h MEMBERS a",
                                        "PERCENTILE h a"};
    ask(state, "HSET h field value");
    for (size_t i = 0; i < COUNT_OF(typed); i++)
        EXPECT("-" WRONG_TYPE, "LB.%s", typed[i]);
}

static void extreme_numbers_give_what_there_is(void **state)
{
    EXPECT("*3 :1 $1 a $3 inf", "LB.SUBMIT b INCR inf a");
    EXPECT("-ERR resulting score is not a number (NaN)", "LB.SUBMIT b INCR -inf a");
    EXPECT("*0", "LB.TOP b " HUGE " " HUGE);
    EXPECT("*1 *3 :1 $1 a $3 inf", "LB.TOP b 0 " HUGE);
    EXPECT("*1 *3 :1 $1 a $3 inf", "LB.AROUND b a " HUGE);
    ask(state, "ZADD b -inf members -inf ranks");
    ask(state, "HELLO 3");
    EXPECT("*1 *3 :2 $7 members ,-inf", "LB.MEMBERS b RANKS SHARED MEMBERS members members");
    EXPECT(",0", "LB.PERCENTILE b ranks");
    EXPECT("_", "LB.AROUND b nobody 1");
}

static void settings_and_expiry_last_while_a_board_is_empty(void **state)
{
    ask(state, "ZADD b 1 a 2 b 3 c");
    EXPECT(INFO("$4 DESC", "$6 MEMBER", "$-1", ":3"), "LB.INFO b");
    ask(state, "PEXPIREAT b 500");
    EXPECT("+OK", "LB.CREATE b cap 2 ties first asc");
    EXPECT(":2", "ZREMRANGEBYRANK b 0 -1");
    EXPECT(INFO("$3 ASC", "$5 FIRST", ":2", ":0"), "LB.INFO b");
    EXPECT(":500", "PEXPIRETIME b");
    EXPECT("+zset", "TYPE b");
    EXPECT("$8 listpack", "OBJECT ENCODING b");
    EXPECT("$-1", "ZRANDMEMBER b");
    EXPECT("*0", "ZRANDMEMBER b -3");
    EXPECT("*2 $1 0 *0", "ZSCAN b 0");
    EXPECT("*0 *0 $-1", "ZINTER 2 b b\nZRANGE b 0 1 BYSCORE\nZSCORE b a");
    struct fake_cluster *cluster = *state;
    keyspace_advance(node_keyspace(cluster->node), 500);
    keyspace_advance(node_keyspace(cluster->replica), 500);
    EXPECT("*-1", "LB.INFO b");
    assert_int_equal(keyspace_of(state)->zsets.bytes, 0);
}

static void a_pop_waits_on_an_empty_board_until_it_has_a_member(void **state)
{
    static const char *const writes[] = {"ZADD b 1 a", "LB.SUBMIT b SET 1 a", "ZUNIONSTORE b 1 z"};
    struct fake_client *waiter = fake_connect(*state);
    ask(state, "LB.CREATE b\nZADD z 1 a 1 next\nHSET h field value");
    EXPECT("*3 $1 z $4 next $1 1", "BZPOPMAX b z 0");
    EXPECT("*-1", "ZMPOP 1 b MIN");
    EXPECT("-" WRONG_TYPE, "BZPOPMIN b h 0");
    for (size_t i = 0; i < COUNT_OF(writes); i++) {
        assert_exchange(*state, waiter, "BZPOPMIN b 0\n", "");
        ask(state, "%s", writes[i]);
        assert_received(waiter, "*3 $1 b $1 a $1 1");
    }
}

static void watch_sees_a_conversion_but_not_a_write_that_does_nothing(void **state)
{
    ask(state, "ZADD b 5 a\nWATCH b\nLB.CREATE b CAP 1");
    EXPECT("+OK +QUEUED *-1", "MULTI\nZCARD b\nEXEC");
    ask(state, "WATCH b\nLB.CREATE b CAP 1\nLB.SUBMIT b BEST 4 a\nLB.SUBMIT b SET 4 c");
    EXPECT("+OK +QUEUED *1 :1", "MULTI\nZCARD b\nEXEC");
    ask(state, "WATCH b\nZPOPMIN b");
    EXPECT("+OK +QUEUED *-1", "MULTI\nZCARD b\nEXEC");
}

static void ranges_by_member_are_refused_under_ties_first(void **state)
{
    static const char *const commands[] = {"ZRANGEBYLEX b - +",    "ZREVRANGEBYLEX b + -",
                                           "ZRANGE b - + BYLEX",   "ZLEXCOUNT b - +",
                                           "ZREMRANGEBYLEX b - +", "ZRANGESTORE d b - + BYLEX"};
    ask(state, "LB.CREATE b TIES FIRST");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        EXPECT("-ERR a board with TIES FIRST is not in order of member; use a range of ranks or "
               "scores",
               "%s", commands[i]);
    ask(state, "DEL b\nLB.CREATE b CAP 5\nZADD b 0 a");
    EXPECT(":1", "ZLEXCOUNT b - +");
}

static void the_digest_tells_settings_and_orders_of_ties_apart(void **state)
{
    static const char *const histories[] = {
        "ZADD b 1 x 1 y 1 z",
        "LB.CREATE b\nZADD b 1 x 1 y 1 z",
        "LB.CREATE b ASC\nZADD b 1 x 1 y 1 z",
        "LB.CREATE b CAP 3\nZADD b 1 x 1 y 1 z",
        "LB.CREATE b CAP 4\nZADD b 1 x 1 y 1 z",
        "LB.CREATE b TIES FIRST\nZADD b 1 x 1 y 1 z",
        "LB.CREATE b TIES FIRST\nZADD b 1 x 1 z 1 y",
        "LB.CREATE b TIES FIRST\nZADD b 1 y 1 z 1 x",
        "LB.CREATE b TIES FIRST\nZADD b 1 z 1 y 1 x",
    };
    uint64_t digests[COUNT_OF(histories)];
    for (size_t i = 0; i < COUNT_OF(histories); i++) {
        ask(state, "DEL b\n%s", histories[i]);
        digests[i] = keyspace_of(state)->digest;
        for (size_t earlier = 0; earlier < i; earlier++)
            assert_int_not_equal(digests[i], digests[earlier]);
    }
    ask(state, "DEL b\n%s\nLB.CREATE b TIES FIRST", histories[0]); /* the last, by another way */
    assert_int_equal(keyspace_of(state)->digest, digests[COUNT_OF(histories) - 1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_BOTH_FORMS(bad_arguments_get_clear_errors_and_change_nothing),
        IN_BOTH_FORMS(extreme_numbers_give_what_there_is),
        IN_BOTH_FORMS(settings_and_expiry_last_while_a_board_is_empty),
        IN_BOTH_FORMS(a_pop_waits_on_an_empty_board_until_it_has_a_member),
        IN_BOTH_FORMS(watch_sees_a_conversion_but_not_a_write_that_does_nothing),
        IN_BOTH_FORMS(ranges_by_member_are_refused_under_ties_first),
        IN_BOTH_FORMS(the_digest_tells_settings_and_orders_of_ties_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
