/* The tables hold what a running Redis 8.8 accepts and prints. */
#include "proto/resp/number.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/base/memory.h"
#include "proto/base/random.h"
#include "proto/tests/checks.h"

#define REFUSED NAN

static uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static void check_parse(bool (*parse)(struct slice, double *), struct slice text, double expected)
{
    const double untouched = 12345;
    double value = untouched;
    bool accepted = parse(text, &value);
    if (accepted != (isnan(expected) == 0) ||
        bits_of(value) != bits_of(accepted ? expected : untouched))
        fail_msg("<%.*s> gave %a, expected %a", (int)text.size, text.data, value, expected);
}

static void integers_are_accepted_only_in_canonical_form(void **state)
{
    (void)state;
    static const char *const TEXTS[] = {
        "",
        "-",
        "+1",
        "-0",
        "00",
        "01",
        "-01",
        " 1",
        "1 ",
        "1.0",
        "1e3",
        "0x1",
        "1:",
        "1/",
        "9223372036854775808",
        "-9223372036854775809",
        "18446744073709551617",
    };
    int64_t value = 7;
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++)
        assert_false(resp_parse_integer(slice_of(TEXTS[i]), &value));
    assert_false(resp_parse_integer(BYTES("1\0"), &value));
    assert_int_equal(value, 7);
}

static void check_integer(int64_t value)
{
    char expected[RESP_NUMBER_ROOM];
    (void)snprintf(expected, sizeof expected, "%" PRId64, value);
    char out[RESP_NUMBER_ROOM];
    struct slice text = {out, resp_print_integer(out, value)};
    assert_slices_equal(text, slice_of(expected));
    int64_t parsed = 0;
    assert_true(resp_parse_integer(text, &parsed));
    assert_int_equal(parsed, value);
}

static void integers_print_as_printf_does_and_read_back(void **state)
{
    (void)state;
    check_integer(INT64_MIN);
    check_integer(INT64_MAX);
    for (int64_t power = 1; power <= INT64_MAX / 10; power *= 10) {
        check_integer(power - 1);
        check_integer(10 * power);
        check_integer(-10 * power);
    }
    struct random random = {1};
    for (int i = 0; i < 100000; i++)
        check_integer((int64_t)random_next(&random) >> (i % 64));
}

static void scores_and_bounds_accept_the_same_well_formed_numbers(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        double value;
    } CASES[] = {
        {"0", 0},
        {"-0", -0.0},
        {"-17", -17},
        {"+1", 1},
        {"01", 1},
        {"1.", 1},
        {".5", 0.5},
        {"1E+5", 1e5},
        {"0e999", 0},
        {"0x10", 16},
        {"+0X1p4", 16},
        {"-0x1.8", -1.5},
        {"5e-324", DBL_TRUE_MIN},
        {"0x1p-1074", DBL_TRUE_MIN},
        {"9007199254740993", 0x1p53},
        {"inf", INFINITY},
        {"+inf", INFINITY},
        {"-INF", -INFINITY},
        {"+Infinity", INFINITY},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        check_parse(resp_parse_double, slice_of(CASES[i].text), CASES[i].value);
        check_parse(resp_parse_bound, slice_of(CASES[i].text), CASES[i].value);
    }
}

static void scores_and_bounds_refuse_what_is_no_number(void **state)
{
    (void)state;
    static const char *const TEXTS[] = {" ",    "1 ",     "+",   "-",    "+-1",  "--1", ".",
                                        "1e",   "1e+",    "0x",  "0x-1", "infi", "nan", "-nan",
                                        "+nan", "nan(1)", "1,5", "1_0",  "1f",   "(1"};
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++) {
        check_parse(resp_parse_double, slice_of(TEXTS[i]), REFUSED);
        check_parse(resp_parse_bound, slice_of(TEXTS[i]), REFUSED);
    }
}

static void bounds_are_more_lenient_than_scores(void **state)
{
    (void)state;
    const struct {
        struct slice text;
        double bound;
    } cases[] = {
        {BYTES(""), 0},
        {BYTES(" 1"), 1},
        {BYTES("\t1"), 1},
        {BYTES("1\0x"), 1},
        {BYTES("\0"), 0},
        {BYTES("1e309"), INFINITY},
        {BYTES("-1e309"), -INFINITY},
        {BYTES("0x1p9999"), INFINITY},
        {BYTES("1e-400"), 0},
        {BYTES("0x1p-9999"), 0},
        {BYTES("1e99999999999999999999"), INFINITY},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_parse(resp_parse_double, cases[i].text, REFUSED);
        check_parse(resp_parse_bound, cases[i].text, cases[i].bound);
    }
}

static void decimals_round_as_strtod_does(void **state)
{
    (void)state;
    struct random random = {1};
    for (int i = 0; i < 100000; i++) {
        char text[32] = "-";
        size_t size = 2 + random_next(&random) % 21;
        for (size_t at = 1; at <= size; at++)
            text[at] = (char)('0' + random_next(&random) % 10);
        text[1 + random_next(&random) % size] = i % 3 != 0 ? '.' : '0';
        check_parse(resp_parse_double, slice_of(text + i % 2), strtod(text + i % 2, NULL));
    }
}

static void numbers_may_be_very_long(void **state)
{
    (void)state;
    char text[6000];
    struct slice whole = {text, sizeof text};
    memset(text, '1', sizeof text);
    check_parse(resp_parse_double, whole, REFUSED);
    check_parse(resp_parse_bound, whole, INFINITY);
    text[0] = '.';
    check_parse(resp_parse_double, whole, 1.0 / 9);
    memset(text, '0', sizeof text - 1);
    text[0] = '+';
    check_parse(resp_parse_double, whole, 1);
}

static void doubles_are_laid_out_as_in_redis(void **state)
{
    (void)state;
    static const char *const TEXTS[] = {
        "0",
        "-0",
        "-3",
        "inf",
        "-inf",
        "0.1",
        "-2.5",
        "0.30000000000000004",
        "1000000000000000000",
        "4611686018427387904",
        "-4611686018427387904",
        "4611686018427389000",
        "4.7e+18",
        "12345678901230000000",
        "1.234567890123e+20",
        "1e+100",
        "0.000001",
        "1e-7",
        "0.000015",
        "1.5e-6",
        "0.0012345678",
        "1.2345e-4",
        "1234.56789012",
        "12345.678901",
        "1.23456789012e+4",
        "1234567.123456",
        "1.2345671234567e+6",
        "5e-324",
        "-1.7976931348623157e+308",
    };
    char out[RESP_NUMBER_ROOM];
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++) {
        size_t size = resp_print_double(out, strtod(TEXTS[i], NULL));
        assert_slices_equal((struct slice){out, size}, slice_of(TEXTS[i]));
    }
    assert_slices_equal((struct slice){out, resp_print_double(out, -NAN)}, BYTES("nan"));
}

static void check_round_trip(double value)
{
    char out[RESP_NUMBER_ROOM];
    struct slice text = {out, resp_print_double(out, value)};
    check_parse(resp_parse_double, text, value);
    check_parse(resp_parse_bound, text, value);
}

static void printed_doubles_read_back_exactly(void **state)
{
    (void)state;
    struct random random = {2};
    for (int i = 0; i < 100000; i++) {
        uint64_t bits = random_next(&random);
        double any;
        memcpy(&any, &bits, sizeof any);
        check_round_trip(any);
        /* Few digits near the point, where the layouts change. */
        check_round_trip((double)((int64_t)bits >> (i % 64)) * pow(10, i % 37 - 24));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_are_accepted_only_in_canonical_form),
        cmocka_unit_test(integers_print_as_printf_does_and_read_back),
        cmocka_unit_test(scores_and_bounds_accept_the_same_well_formed_numbers),
        cmocka_unit_test(scores_and_bounds_refuse_what_is_no_number),
        cmocka_unit_test(bounds_are_more_lenient_than_scores),
        cmocka_unit_test(decimals_round_as_strtod_does),
        cmocka_unit_test(numbers_may_be_very_long),
        cmocka_unit_test(doubles_are_laid_out_as_in_redis),
        cmocka_unit_test(printed_doubles_read_back_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
