/* The sorted-set commands, as a client sees them. */
#include <stdio.h>
#include <stdlib.h>

#include "node/commands/command.h"
#include "node/tests/both_forms.h"

/* Adds the members p1 to p<count>, where p<i> has the score base + i * step. */
static void fill(void **state, const char *key, int count, int base, int step)
{
    for (int i = 1; i <= count; i++)
        ask(state, "ZADD %s %d p%d", key, base + i * step, i);
}

/* Checks that every command that takes a range of scores finds `count` members in this one. */
static void expect_by_score(void **state, int count, const char *min, const char *max)
{
    assert_int_equal(strtol(ask(state, "ZCOUNT z %s %s", min, max) + 1, NULL, 10), count);
    char array[16], integer[16];
    size_t size = (size_t)snprintf(array, sizeof array, "*%d\r\n", count);
    (void)snprintf(integer, sizeof integer, ":%d", count);
    assert_memory_equal(ask(state, "ZRANGE z %s %s BYSCORE", min, max), array, size);
    assert_memory_equal(ask(state, "ZRANGE z %s %s BYSCORE REV", max, min), array, size);
    assert_memory_equal(ask(state, "ZRANGEBYSCORE z %s %s", min, max), array, size);
    assert_memory_equal(ask(state, "ZREVRANGEBYSCORE z %s %s", max, min), array, size);
    EXPECT(integer, "ZRANGESTORE copy z %s %s BYSCORE", min, max);
    ask(state, "ZRANGESTORE copy z 0 -1");
    EXPECT(integer, "ZREMRANGEBYSCORE copy %s %s", min, max);
}

static void an_exclusive_bound_skips_a_whole_run_of_ties(void **state)
{
    fill(state, "z", 700, 40, 0);
    for (int ends = 0; ends <= 1; ends++) {
        expect_by_score(state, ends, "(40", "+inf");
        expect_by_score(state, ends, "-inf", "(40");
        expect_by_score(state, 700, "40", "40");
        expect_by_score(state, 0, "(40", "40");
        expect_by_score(state, 0, "40", "(40");
        expect_by_score(state, 700, "(39", "(41");
        ask(state, "ZADD z 39 below 41 above");
    }
}

static void a_range_with_crossed_ends_is_empty(void **state)
{
    fill(state, "z", 900, 0, 1);
    expect_by_score(state, 0, "800", "200");
    expect_by_score(state, 0, "+inf", "-inf");
    expect_by_score(state, 601, "200", "800");
    EXPECT("*0", "ZREVRANGE z 800 200");
    EXPECT(":0", "ZREMRANGEBYRANK z -1 -2");
    EXPECT(":0", "ZRANGESTORE copy z 800 200");
    EXPECT(":0", "EXISTS copy");
    fill(state, "names", 900, 0, 0);
    EXPECT(":0", "ZLEXCOUNT names [p8 [p2");
    EXPECT("*0", "ZRANGEBYLEX names + -");
    EXPECT("*0", "ZREVRANGEBYLEX names [p2 [p8");
    EXPECT(":0", "ZREMRANGEBYLEX names (p5 (p5");
}

static void the_empty_member_sorts_first(void **state)
{
    EXPECT(":3", "ZADD z 0 kim 0 \"\" 0 lee");
    EXPECT(":2", "ZLEXCOUNT z - [kim");
    EXPECT(":0", "ZRANK z \"\"");
    EXPECT("*1 $0 ", "ZRANGEBYLEX z [ [");
    EXPECT("*2 $3 lee $3 kim", "ZREVRANGEBYLEX z + (");
    EXPECT("*2 $1 0 $-1", "ZMSCORE z \"\" x");
    EXPECT("*3 $0  $3 kim $3 lee", "ZUNION 2 z z");
    EXPECT("*2 $1 0 *1 $0 ", "ZSCAN z 0 MATCH \"\" COUNT 1000 NOSCORES");
    EXPECT(":3", "ZINTERSTORE copy 2 z z");
    EXPECT("*2 $0  $1 0", "ZPOPMIN copy");
    EXPECT(":1", "ZREMRANGEBYLEX z - (kim");
}

/* Members are copied in ways that depend on their size, and are written a run at a time. */
static void a_range_has_members_of_every_size_whole(void **state)
{
    enum {
        LONGEST = 300
    };
    char text[LONGEST];
    for (int i = 0; i < LONGEST; i++)
        text[i] = (char)('a' + i % 23);
    struct buffer flat = {0}, pairs = {0};
    for (int size = 0; size <= LONGEST; size++) {
        EXPECT(":1", "ZADD z %d.5 \"%.*s\"", 1000 + size, size, text);
        buffer_printf(&flat, "$%d\r\n%.*s\r\n$6\r\n%d.5\r\n", size, size, text, 1000 + size);
        buffer_printf(&pairs, "*2\r\n$%d\r\n%.*s\r\n,%d.5\r\n", size, size, text, 1000 + size);
        for (int version = 2; version <= 3; version++) {
            const struct buffer *expected = version == 2 ? &flat : &pairs;
            ask(state, "HELLO %d", version);
            const char *entries = strchr(ask(state, "ZRANGE z 0 -1 WITHSCORES"), '\n') + 1;
            assert_int_equal(strlen(entries), expected->size);
            assert_memory_equal(entries, expected->data, expected->size);
        }
    }
    buffer_release(&flat);
    buffer_release(&pairs);
}

static void limit_takes_zero_and_negative_numbers(void **state)
{
    static const char *const ranges[] = {"ZRANGE z 0 9 BYSCORE",     "ZRANGEBYSCORE z 0 9",
                                         "ZRANGE z 9 0 BYSCORE REV", "ZREVRANGEBYSCORE z 9 0",
                                         "ZRANGE z - + BYLEX",       "ZRANGEBYLEX z - +",
                                         "ZRANGE z + - BYLEX REV",   "ZREVRANGEBYLEX z + -"};
    ask(state, "ZADD z 1 a 1 b 1 c");
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        const char *rest = i % 4 < 2 ? "*2 $1 b $1 c" : "*2 $1 b $1 a";
        EXPECT("*0", "%s LIMIT 0 0", ranges[i]);
        EXPECT("*0", "%s LIMIT -1 5", ranges[i]);
        EXPECT("*0", "%s LIMIT 9223372036854775807 9223372036854775807", ranges[i]);
        EXPECT(rest, "%s LIMIT 1 -1", ranges[i]);
        EXPECT(rest, "%s LIMIT 1 9223372036854775807", ranges[i]);
    }
    EXPECT(":2", "ZRANGESTORE z z 9 0 BYSCORE REV LIMIT 1 -1");
    EXPECT("*2 $1 a $1 b", "ZRANGE z 0 -1");
}

static void a_nan_is_never_stored(void **state)
{
    ask(state, "ZADD mon inf ann");
    ask(state, "ZADD tue inf ann");
    EXPECT(":1", "ZUNIONSTORE week 2 mon tue WEIGHTS 1 0");
    EXPECT("$3 inf", "ZSCORE week ann");
    EXPECT("*2 $3 ann $1 0", "ZUNION 2 mon tue WEIGHTS 1 -1 WITHSCORES");
    EXPECT("*2 $3 ann $1 0", "ZUNION 2 mon tue WEIGHTS 1 0 AGGREGATE MIN WITHSCORES");
    EXPECT("*2 $3 ann $3 inf", "ZINTER 2 mon tue WEIGHTS 0 1 WITHSCORES");
    EXPECT("*2 $3 ann $1 0", "ZINTER 2 mon tue WEIGHTS 1 0 WITHSCORES"); /* as in Redis */
    EXPECT("-ERR weight value is not a float", "ZUNION 1 mon WEIGHTS nan");
    EXPECT("-ERR resulting score is not a number (NaN)", "ZINCRBY mon -inf ann");
    EXPECT("-ERR resulting score is not a number (NaN)", "ZADD mon INCR -inf ann");
    EXPECT("$3 inf", "ZSCORE mon ann");
}

static void every_command_prints_a_score_in_its_shortest_form(void **state)
{
    static const char *const scores[][2] = {
        {"7.10", "\n7.1\r"}, {"-0", "\n0\r"}, {"1e300", "\n1e+300\r"}, {"-INF", "\n-inf\r"}};
    static const char *const commands[] = {
        "ZSCORE z a",
        "ZMSCORE z a",
        "ZRANK z a WITHSCORE",
        "ZINCRBY z -0 a",
        "ZRANGE z 0 -1 WITHSCORES",
        "ZRANGEBYSCORE z -inf inf WITHSCORES",
        "ZSCAN z 0 MATCH a COUNT 1000",
        "ZRANDMEMBER z -1 WITHSCORES",
        "ZUNION 1 z WITHSCORES",
        "ZINTER 1 z WITHSCORES",
        "ZDIFF 1 z WITHSCORES",
        "ZPOPMIN z",
        "ZMPOP 1 z MAX",
    };
    for (size_t i = 0; i < COUNT_OF(scores); i++) {
        for (size_t j = 0; j < COUNT_OF(commands); j++) {
            ask(state, "ZADD z %s a", scores[i][0]);
            const char *reply = ask(state, "%s", commands[j]);
            size_t size = strlen(scores[i][1]);
            assert_memory_equal(reply + strlen(reply) - size - 1, scores[i][1], size);
        }
    }
    ask(state, "ZADD z 0 a");
    EXPECT("*2 $1 a $1 0", "ZUNION 1 z WEIGHTS -1 WITHSCORES");
}

static void a_time_in_the_fraction_breaks_ties(void **state)
{
    ask(state, "ZADD z 1800.994707057989 ann 300.99470705798905 bo 300.9947097814618 cy");
    EXPECT("*3 $3 ann $2 cy $2 bo", "ZRANGE z 0 2 REV");
    EXPECT(":2", "ZREVRANK z bo");
    EXPECT("*3 $2 bo $2 cy $3 ann", "ZUNION 1 z");
    expect_by_score(state, 1, "(300.99470705798905", "301");
    expect_by_score(state, 2, "(300.994707057989", "301");
}

static void pops_take_from_the_first_key_that_exists(void **state)
{
    fill(state, "z", 9, 0, 1);
    EXPECT("*0", "ZPOPMIN z 0");
    EXPECT("*0", "ZPOPMIN absent");
    EXPECT("*4 $2 p9 $1 9 $2 p8 $1 8", "ZPOPMAX z 2");
    EXPECT("*-1", "ZMPOP 2 absent gone MIN");
    EXPECT("*2 $1 z *1 *2 $2 p1 $1 1", "ZMPOP 2 absent z MIN");
    EXPECT("*3 $1 z $2 p2 $1 2", "BZPOPMIN absent z 0");
    ask(state, "HELLO 3");
    EXPECT("*3 $1 z $2 p7 ,7", "BZPOPMAX z 0.5");
    EXPECT("*2 $2 p3 ,3", "ZPOPMIN z");
    EXPECT("*1 *2 $2 p4 ,4", "ZPOPMIN z 1");
    EXPECT("*2 $1 z *2 *2 $2 p6 ,6 *2 $2 p5 ,5", "BZMPOP 0 1 z MAX COUNT 9223372036854775807");
    EXPECT(":0", "EXISTS z");
}

static void a_store_may_replace_one_of_its_inputs(void **state)
{
    ask(state, "ZADD a 1 x 2 y 3 z");
    ask(state, "ZADD b 5 x 7 q");
    EXPECT("*2 $1 x $1 7", "ZINTER 2 a b WEIGHTS 2 5 AGGREGATE COUNT WITHSCORES");
    EXPECT(":2", "ZINTERCARD 1 a LIMIT 2");
    EXPECT(":1", "ZINTERCARD 2 a b LIMIT 0");
    EXPECT(":4", "ZUNIONSTORE a 3 a b absent AGGREGATE MAX");
    EXPECT("*8 $1 y $1 2 $1 z $1 3 $1 x $1 5 $1 q $1 7", "ZRANGE a 0 -1 WITHSCORES");
    EXPECT(":2", "ZDIFFSTORE b 2 a b");
    EXPECT(":0", "ZINTERSTORE a 2 a absent");
    EXPECT(":2", "ZREMRANGEBYRANK b 0 -1");
    EXPECT(":0", "EXISTS a b");
}

static void the_first_error_is_the_one_that_redis_gives(void **state)
{
    static const char *const cases[][2] = {
        {"ZUNIONSTORE d 0 z", "-ERR at least 1 input key is needed for 'zunionstore' command"},
        {"ZUNION 9223372036854775807 z", SYNTAX},
        {"ZUNION 2 z z WEIGHTS x", SYNTAX},
        {"ZUNIONSTORE d 1 z WITHSCORES", SYNTAX},
        {"ZINTER 1 z AGGREGATE mean", SYNTAX},
        {"ZDIFF 1 z WEIGHTS 1", SYNTAX},
        {"ZINTERCARD 1 z LIMIT x", "-ERR LIMIT can't be negative"},
        {"ZRANGESTORE d z 0 1 WITHSCORES", SYNTAX},
        {"ZPOPMIN z x y", SYNTAX},
        {"ZPOPMIN z x", "-ERR value is out of range, must be positive"},
        {"ZMPOP 9223372036854775807 z MIN", SYNTAX},
        {"ZMPOP 1 z MIN COUNT 0 x", "-ERR count should be greater than 0"},
        {"BZMPOP x 0 z MIN", "-ERR numkeys should be greater than 0"},
        {"BZMPOP x 1 z MIN", "-ERR timeout is not a float or out of range"},
        {"BZPOPMIN z -1", "-ERR timeout is negative"},
        {"BZPOPMIN z inf", "-ERR timeout is out of range"},
        {"ZRANDMEMBER z x y", "-ERR value is not an integer or out of range"},
        {"ZRANDMEMBER z 9223372036854775807 WITHSCORES", "-ERR value is out of range"},
        {"ZSCAN absent -1", "-ERR invalid cursor"},
        {"ZSCAN z 18446744073709551616", "-ERR invalid cursor"},
        {"ZSCAN absent 0 nonsense", "*2 $1 0 *0"},
        {"ZSCAN z 0 COUNT 0", SYNTAX},
        {"ZSCAN z 0 NOVALUES", "-ERR NOVALUES option can only be used in HSCAN"},
    };
    ask(state, "ZADD z 1 a");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        EXPECT(cases[i][1], "%s", cases[i][0]);
}

static void a_key_of_another_type_is_refused(void **state)
{
    static const char *const commands[] = {
        "ZMSCORE h a",           "ZRANGESTORE z h 0 1",
        "ZREMRANGEBYRANK h 0 1", "ZLEXCOUNT h - +",
        "ZPOPMIN h 0",           "ZMPOP 2 h z MIN",
        "ZRANDMEMBER h 0",       "ZSCAN h 0 nonsense",
        "ZINTERCARD 2 absent h", "ZUNIONSTORE z 1 h WEIGHTS x",
    };
    EXPECT(":1", "HSET h field value");
    ask(state, "ZADD z 1 a 2 b");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        EXPECT("-" WRONG_TYPE, "%s", commands[i]);
    EXPECT("*2 $1 z *1 *2 $1 a $1 1", "ZMPOP 2 z h MIN");
    EXPECT(":1", "ZUNIONSTORE h 1 z");
    EXPECT("$1 2", "ZSCORE h b");
}

static void work_out_of_proportion_is_refused(void **state)
{
    fill(state, "z", 900, 0, 1);
    EXPECT("-ERR value is out of range, a sample has at most 10000000 draws",
           "ZRANDMEMBER z -9000000000000000000");
    EXPECT("*0", "ZRANDMEMBER absent -9000000000000000000");

    struct buffer keys = {0};
    for (int i = 0; i < 20000; i++)
        buffer_printf(&keys, " z");
    int size = (int)keys.size;
    const char *refusal = "-ERR a large key is named too many times; name it once, and use WEIGHTS";
    EXPECT(refusal, "ZUNIONSTORE z 20000%.*s", size, keys.data);
    EXPECT(refusal, "ZINTERCARD 20000%.*s", size, keys.data);
    EXPECT("*0", "ZINTER 20001 absent%.*s", size, keys.data);
    EXPECT("*0", "ZDIFF 20000%.*s", size, keys.data);
    EXPECT(":900", "ZUNIONSTORE sum 100%.*s", 200, keys.data);
    EXPECT("$3 700", "ZSCORE sum p7");
    EXPECT("$1 7", "ZSCORE z p7");
    buffer_release(&keys);
}

/* Steps to the next member p<i> in a reply and returns i, or 0 at the end. */
static long next_member(char **reply)
{
    char *member = strchr(*reply, 'p');
    return member != NULL ? strtol(member + 1, reply, 10) : 0;
}

static void each_place_in_a_sample_is_uniform(void **state)
{
    enum {
        SIZE = 100,
        ROUNDS = 3000,
    };
    static const int counts[] = {1, 7, SIZE - 1, -3};
    fill(state, "z", SIZE, 0, 1);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        int last_drawn[SIZE + 1] = {0}, repeats = 0;
        for (int round = 0; round < ROUNDS; round++) {
            char *reply = ask(state, "ZRANDMEMBER z %d", counts[i]);
            bool seen[SIZE + 1] = {false};
            long member = 0;
            for (int drawn = 0; drawn < abs(counts[i]); drawn++) {
                member = next_member(&reply);
                assert_in_range(member, 1, SIZE);
                repeats += seen[member];
                seen[member] = true;
            }
            assert_int_equal(next_member(&reply), 0);
            last_drawn[member]++;
        }
        assert_int_equal(repeats > 0, counts[i] < 0);
        double chi_square = 0, mean = (double)ROUNDS / SIZE;
        for (int member = 1; member <= SIZE; member++)
            chi_square += (last_drawn[member] - mean) * (last_drawn[member] - mean) / mean;
        assert_true(chi_square < 181); /* chance passes this once in a million */
    }
}

static void a_scan_finds_every_member_that_stays_while_the_set_changes(void **state)
{
    enum {
        STAYING = 300
    };
    fill(state, "z", STAYING, 0, 1);
    struct random random = {1};
    bool seen[STAYING + 1] = {false};
    unsigned long cursor = 0;
    int step = 0;
    do {
        for (int i = 0; i < 200; i++)
            ask(state, "ZADD z -1 other%d.%d", step, i);
        if (++step % 16 == 0)
            ask(state, "ZREMRANGEBYSCORE z -1 -1");
        ask(state, "ZINCRBY z 77 p%d", 1 + (int)random_below(&random, STAYING));
        char *reply = ask(state, "ZSCAN z %lu MATCH p* COUNT 20", cursor);
        assert_null(strstr(reply, "other"));
        cursor = strtoul(strchr(strchr(reply, '$'), '\n'), &reply, 10);
        for (long member; (member = next_member(&reply)) != 0;)
            seen[member] = true;
    } while (cursor != 0);
    assert_null(memchr(seen + 1, false, STAYING));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_BOTH_FORMS(an_exclusive_bound_skips_a_whole_run_of_ties),
        IN_BOTH_FORMS(a_range_with_crossed_ends_is_empty),
        IN_BOTH_FORMS(the_empty_member_sorts_first),
        IN_BOTH_FORMS(a_range_has_members_of_every_size_whole),
        IN_BOTH_FORMS(limit_takes_zero_and_negative_numbers),
        IN_BOTH_FORMS(a_nan_is_never_stored),
        IN_BOTH_FORMS(every_command_prints_a_score_in_its_shortest_form),
        IN_BOTH_FORMS(a_time_in_the_fraction_breaks_ties),
        IN_BOTH_FORMS(pops_take_from_the_first_key_that_exists),
        IN_BOTH_FORMS(a_store_may_replace_one_of_its_inputs),
        IN_BOTH_FORMS(the_first_error_is_the_one_that_redis_gives),
        IN_BOTH_FORMS(work_out_of_proportion_is_refused),
        IN_BOTH_FORMS(each_place_in_a_sample_is_uniform),
        IN_BOTH_FORMS(a_scan_finds_every_member_that_stays_while_the_set_changes),
        IN_BOTH_FORMS(a_key_of_another_type_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
