#include "node/keyspace/schedule.h"

#include <sys/param.h>

enum {
    MS_PER_DAY = 86400000,

    /* The Gregorian calendar repeats after 400 years. */
    CYCLE_MONTHS = 4800,
    CYCLE_DAYS = 146097,
};

static int64_t floor_divide(int64_t number, int64_t divisor)
{
    return number / divisor - (number % divisor < 0);
}

/* Both count from January 1970. Years that start in March have their leap day at the end. */
static int64_t first_day_of(int64_t month)
{
    int64_t from_march = month + 1970 * 12 - 2, year = floor_divide(from_march, 12);
    int64_t days = 365 * year + floor_divide(year, 4) - floor_divide(year, 100) +
                   floor_divide(year, 400) + (153 * (from_march - 12 * year) + 2) / 5;
    return days - 719468;
}

static int64_t month_of(int64_t time_ms)
{
    int64_t day = floor_divide(time_ms, MS_PER_DAY);
    int64_t month = floor_divide(day * CYCLE_MONTHS, CYCLE_DAYS) + 1;
    while (first_day_of(month) > day)
        month--;
    return month;
}

/* Boundary 0 is FROM. */
static int64_t boundary_ms(const struct board_extras *extras, int64_t boundary)
{
    if (extras->every_months == 0)
        return extras->from_ms + boundary * extras->every_ms;
    int64_t from_month = month_of(extras->from_ms);
    int64_t into_ms = extras->from_ms - first_day_of(from_month) * MS_PER_DAY;
    int64_t month = from_month + boundary * extras->every_months;
    int64_t day = MIN(first_day_of(month) + into_ms / MS_PER_DAY, first_day_of(month + 1) - 1);
    return day * MS_PER_DAY + into_ms % MS_PER_DAY;
}

/* The last that is not after that time. */
static int64_t boundary_before(const struct board_extras *extras, int64_t time_ms)
{
    if (extras->every_months == 0)
        return floor_divide(time_ms - extras->from_ms, extras->every_ms);
    int64_t boundary =
        floor_divide(month_of(time_ms) - month_of(extras->from_ms), extras->every_months);
    return boundary - (boundary_ms(extras, boundary) > time_ms);
}

void schedule_start(struct board_extras *extras, int64_t time_ms)
{
    int64_t boundary = boundary_before(extras, time_ms);
    extras->period = 1;
    extras->start_ms = boundary_ms(extras, boundary);
    extras->end_ms = boundary_ms(extras, boundary + 1);
}

void schedule_advance(struct board_extras *extras, int64_t time_ms)
{
    if (!schedule_is_set(extras) || time_ms < extras->end_ms)
        return;
    int64_t period = extras->period + 1 + boundary_before(extras, time_ms) -
                     boundary_before(extras, extras->end_ms);
    schedule_start(extras, time_ms);
    extras->period = period;
}
