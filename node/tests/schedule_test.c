/* The ends of periods, against the C library's calendar. */
#include <time.h>

#include "node/keyspace/schedule.h"
#include "proto/base/random.h"
#include "proto/tests/checks.h"

static int64_t months_later_ms(int64_t from_ms, int64_t months)
{
    struct tm date, last_day;
    gmtime_r(&(time_t){from_ms / 1000}, &date);
    date.tm_mon += (int)months;
    last_day = (struct tm){.tm_year = date.tm_year, .tm_mon = date.tm_mon + 1};
    timegm(&last_day);
    date.tm_mday = date.tm_mday < last_day.tm_mday ? date.tm_mday : last_day.tm_mday;
    return (int64_t)timegm(&date) * 1000;
}

static void months_end_on_their_day_or_their_last_and_each_takes_a_number(void **state)
{
    (void)state;
    struct random random = {1};
    for (int i = 0; i < 20000; i++) {
        struct board_extras extras = {
            .every_months = 1 + (int64_t)random_below(&random, 14),
            .from_ms = (int64_t)random_below(&random, 5000000000) * 1000,
        };
        int64_t first = (int64_t)random_below(&random, 200) - 100;
        int64_t later = first + (int64_t)random_below(&random, 300);
        schedule_start(&extras, months_later_ms(extras.from_ms, first * extras.every_months));
        int64_t end_ms = months_later_ms(extras.from_ms, (later + 1) * extras.every_months);
        schedule_advance(&extras, end_ms - 1);
        assert_int_equal(extras.period, 1 + later - first);
        assert_int_equal(extras.start_ms,
                         months_later_ms(extras.from_ms, later * extras.every_months));
        assert_int_equal(extras.end_ms, end_ms);
    }
}

static void fixed_periods_go_both_ways_from_their_start(void **state)
{
    (void)state;
    struct board_extras extras = {.every_ms = 1000, .from_ms = 10500};
    schedule_start(&extras, 3499);
    assert_int_equal(extras.start_ms, 2500);
    schedule_advance(&extras, 3499);
    assert_int_equal(extras.period, 1);
    schedule_advance(&extras, 20500);
    assert_int_equal(extras.period, 19);
    assert_int_equal(extras.end_ms, 21500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(months_end_on_their_day_or_their_last_and_each_takes_a_number),
        cmocka_unit_test(fixed_periods_go_both_ways_from_their_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
