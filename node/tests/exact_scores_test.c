/* Boards with FIELDS, through the commands. */
#include "node/keyspace/exact.h"
#include "node/tests/both_forms.h"
#include "node/tests/fake_scripts.h"

#define REFUSED "-ERR a board with FIELDS"
#define MAX_TEXT "9223372036854775807"
#define MIN_TEXT "-9223372036854775808"

#define EXPECT_PART(part, ...)                                                                     \
    (ask(state, __VA_ARGS__), assert_received_part(client_of(state), part))

/* Near a power of two, where sizes and rounding change. */
static int64_t some_field(struct random *random)
{
    static const unsigned powers[] = {0, 7, 8, 16, 53, 54, 56, 62, 63};
    uint64_t field = (UINT64_C(1) << powers[random_below(random, COUNT_OF(powers))]) +
                     random_below(random, 2) * (random_below(random, 20) - 10);
    return (int64_t)(random_below(random, 2) == 0 ? field : ~field);
}

static void entries_sort_as_their_fields_do_and_give_them_back(void **state)
{
    (void)state;
    struct random random = {1};
    for (int round = 0; round < 100000; round++) {
        struct board_extras extras = {.field_count = 1 + round % 4,
                                      .ascending_fields = round / 4 % 16};
        struct exact_score a = {0}, b = {0};
        int expected = 0;
        for (int i = 0; i < extras.field_count; i++) {
            a.fields[i] = some_field(&random);
            b.fields[i] = random_below(&random, 2) == 0 ? a.fields[i] : some_field(&random);
            bool is_reversed = (extras.ascending_fields >> i & 1) != (extras.ascending_fields & 1);
            if (expected == 0 && a.fields[i] != b.fields[i])
                expected = (a.fields[i] < b.fields[i]) != is_reversed ? -1 : 1;
        }
        char rooms[2][ZSET_MAX_TIEBREAK];
        struct zset_entry first = exact_encode(&extras, &a, rooms[0]);
        struct zset_entry second = exact_encode(&extras, &b, rooms[1]);
        int order = zset_compare_scores(&first, &second);
        assert_int_equal((order > 0) - (order < 0), expected);
        struct exact_score back = exact_decode(&extras, &first);
        assert_memory_equal(&back, &a, sizeof a);
        struct zset_entry whole = {rooms[0], first.tiebreak_size, 0, first.score}, cut = whole;
        assert_true(exact_split(&extras, &whole) && whole.size == 0);
        assert_true(cut.size-- == 0 || !exact_split(&extras, &cut));
    }
}

static void make_race(void **state, const char *options)
{
    ask(state,
        "LB.CREATE r FIELDS 2 ASC DESC %s\nLB.SUBMIT r SET 59,3 d\nLB.SUBMIT r SET 59,1 a\n"
        "LB.SUBMIT r SET 59,3 c\nLB.SUBMIT r SET 60,9 b",
        options);
}

static void ranks_go_by_the_whole_score(void **state)
{
    make_race(state, "");
    EXPECT("*4 *3 :1 $1 c $4 59,3 *3 :1 $1 d $4 59,3 *3 :3 $1 a $4 59,1 *3 :4 $1 b $4 60,9",
           "LB.TOP r 0 9 RANKS SHARED");
    EXPECT("*2 *3 :1 $1 d $4 59,3 *3 :3 $1 a $4 59,1", "LB.MEMBERS r RANKS SHARED MEMBERS a d");
    EXPECT("*2 *3 :2 $1 a $4 59,1 *3 :3 $1 b $4 60,9", "LB.MEMBERS r RANKS DENSE MEMBERS a b");
    EXPECT("*2 *3 :1 $1 d $4 59,3 *3 :2 $1 a $4 59,1",
           "LB.MEMBERS r RELATIVE RANKS DENSE MEMBERS a d");
    EXPECT("$2 50 $2 25", "LB.PERCENTILE r c\nLB.PERCENTILE r a");
}

static void ties_first_and_the_cap_go_by_the_whole_score(void **state)
{
    make_race(state, "TIES FIRST CAP 3");
    EXPECT("*3 $1 d $1 c $1 a", "ZRANGE r 0 -1");
    EXPECT("*-1 *-1 *3 :3 $1 e $4 59,2",
           "LB.SUBMIT r SET 59,0 e\nLB.SUBMIT r SET 59,1 e\nLB.SUBMIT r SET 59,2 e");
    EXPECT("*3 :1 $1 d $4 59,3", "LB.SUBMIT r SET 59,3 d");
}

static void submits_compare_and_add_field_by_field(void **state)
{
    make_race(state, "");
    EXPECT("*4 :3 $1 a $4 59,1 $-1", "LB.SUBMIT r BEST 59,1 a DATA x WITHDATA");
    EXPECT("*3 :3 $1 a $4 59,1", "LB.SUBMIT r BEST 60,7 a");
    EXPECT("*5 :1 $1 a $6 59,700 :3 $4 59,1", "LB.SUBMIT r BEST 59,700 a WITHPREVIOUS");
    EXPECT("*3 :1 $1 b $5 -1,10", "LB.SUBMIT r INCR -61,1 b");
    EXPECT_PART("would overflow", "LB.SUBMIT r INCR 1," MAX_TEXT " b");
    EXPECT_PART("would overflow", "LB.SUBMIT r INCR " MIN_TEXT ",0 b");
    EXPECT("*1 *3 :1 $1 b $5 -1,10", "LB.TOP r 0 1");
    EXPECT_PART("70,1", "LB.SUBMIT r SET 70,1 %0300d", 7);
    EXPECT_PART("71,500", "LB.SUBMIT r INCR 1,499 %0300d", 7);
}

static void nothing_is_rounded(void **state)
{
    ask(state, "LB.DEFINE n FIELDS 1 DESC\nLB.SUBMIT n BEST 9007199254740992 b");
    EXPECT("*3 :1 $1 a $16 9007199254740993", "LB.SUBMIT n BEST 9007199254740993 a");
    EXPECT("*3 :1 $1 c $19 " MAX_TEXT, "LB.SUBMIT n SET " MAX_TEXT " c");
    EXPECT("*3 :3 $1 c $20 " MIN_TEXT, "LB.SUBMIT n SET " MIN_TEXT " c");
}

static void bad_scores_get_errors_that_say_why(void **state)
{
    ask(state, "LB.DEFINE r FIELDS 2 ASC ASC");
    EXPECT_PART("has FIELDS 2", "LB.SUBMIT r SET 1 a");
    EXPECT_PART("has FIELDS 2", "LB.SUBMIT r SET 1.5 a");
    EXPECT_PART("has FIELDS 2", "LB.SUBMIT r SET 1,2,3 a");
    static const char *const scores[] = {"1,", ",1", "1,2.5", "1,9223372036854775808", "1,2,3,4,5"};
    for (size_t i = 0; i < COUNT_OF(scores); i++)
        EXPECT_PART("signed 64-bit integers", "LB.SUBMIT r SET %s a", scores[i]);
    EXPECT_PART("not a valid float", "LB.SUBMIT plain SET 1,2 a");
    EXPECT_PART(REFUSED, "ZADD r 1 a");
    EXPECT_PART(REFUSED, "ZUNIONSTORE r 1 plain");
    EXPECT(":0", "EXISTS r plain");
    ((struct fake_cluster *)*state)->applier.status.cluster_version = 1;
    EXPECT_PART("not a valid float",
                "EVAL \"return redis.pcall('lb.submit','b','set','1,2','a').err\" 0");
}

static void z_commands_work_only_without_scores(void **state)
{
    static const char *const refused[] = {
        "ZADD r 1 a",
        "ZINCRBY r 1 a",
        "ZSCORE r a",
        "ZMSCORE r a",
        "ZCOUNT r 0 1",
        "ZLEXCOUNT r - +",
        "ZRANGE r 0 1 WITHSCORES",
        "ZRANGE r 0 1 BYSCORE",
        "ZRANGE r - + BYLEX",
        "ZREVRANGE r 0 1 WITHSCORES",
        "ZRANGEBYSCORE r 0 1",
        "ZREVRANGEBYSCORE r 1 0",
        "ZRANGEBYLEX r - +",
        "ZREVRANGEBYLEX r + -",
        "ZREMRANGEBYSCORE r 0 99",
        "ZREMRANGEBYLEX r - +",
        "ZRANK r a WITHSCORE",
        "ZREVRANK r a WITHSCORE",
        "ZPOPMIN r",
        "ZPOPMAX r",
        "ZMPOP 2 no r MIN",
        "BZPOPMIN no r 0",
        "BZPOPMAX r 0",
        "BZMPOP 0 1 r MAX",
        "ZPOPDUE r 1",
        "BZPOPDUE r 1 0",
        "ZSCAN r 0",
        "ZRANDMEMBER r 1 WITHSCORES",
        "ZUNION 2 p r",
        "ZINTER 2 p r",
        "ZDIFF 2 r p",
        "ZUNIONSTORE r 1 p",
        "ZINTERSTORE d 1 r",
        "ZDIFFSTORE r 1 p",
        "ZDIFFSTORE d 1 r",
        "ZRANGESTORE d r 0 1",
        "ZRANGESTORE r p 0 1",
    };
    make_race(state, "");
    ask(state, "ZADD p 1 a 2 z");
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        EXPECT_PART(REFUSED, "%s", refused[i]);
    EXPECT(":1 *1 $1 z", "ZINTERCARD 2 p r\nZDIFF 2 p r");
    EXPECT(":4 :0 *1 $1 b", "ZCARD r\nZRANK r c\nZREVRANGE r 0 0");
    EXPECT(":1 :2 $1 b", "ZREM r a\nZREMRANGEBYRANK r 0 1\nZRANDMEMBER r");
}

static void fields_outlast_a_copy_a_period_and_a_snapshot(void **state)
{
    struct fake_cluster *cluster = *state;
    make_race(state, "TIES FIRST");
    ask(state, "COPY r c\nRENAME c n\nLB.RESET n");
    fake_send(client_of(state), "LB.SUBMIT n SET 1,2 z\n");
    fake_turn(cluster);
    fake_skip_by_snapshot(cluster);
    struct buffer commands = fake_fail_proposal(cluster, OUTCOME_UNKNOWN);
    buffer_release(&commands);
    fake_settle(cluster);
    EXPECT("*2 *3 :1 $1 c $4 59,3 *3 :2 $1 a $4 59,1", "LB.TOP n 1 2 PERIOD 1 RANKS DENSE");
    EXPECT("*1 *3 :1 $1 z $3 1,2", "LB.TOP n 0 9");
    EXPECT_PART("ex", "OBJECT ENCODING r"); /* by which an import knows to refuse it */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_sort_as_their_fields_do_and_give_them_back),
        IN_BOTH_FORMS(ranks_go_by_the_whole_score),
        IN_BOTH_FORMS(ties_first_and_the_cap_go_by_the_whole_score),
        IN_BOTH_FORMS(submits_compare_and_add_field_by_field),
        IN_BOTH_FORMS(nothing_is_rounded),
        IN_BOTH_FORMS(bad_scores_get_errors_that_say_why),
        IN_BOTH_FORMS(z_commands_work_only_without_scores),
        IN_BOTH_FORMS(fields_outlast_a_copy_a_period_and_a_snapshot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
