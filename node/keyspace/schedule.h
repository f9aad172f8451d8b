/* When a board's periods end: at FROM, and at every multiple of EVERY before and after it. Months
 * are those of the calendar in UTC, and one that lacks FROM's day ends on its last. */
#pragma once

#include "node/keyspace/board.h"

/* The limits within which nothing here overflows, and times are exact as scores. */
#define SCHEDULE_MAX_MS (INT64_C(1) << 48) /* of FROM, EVERY and WINDOW; the year 10889 */
#define SCHEDULE_MAX_MONTHS 12000

static inline bool schedule_is_set(const struct board_extras *extras)
{
    return extras->every_ms != 0 || extras->every_months != 0;
}

/* Makes the period that holds `time_ms` the current one, as period 1. */
void schedule_start(struct board_extras *extras, int64_t time_ms);

/* Likewise, with a number for each period that has passed, unless the current one goes on. */
void schedule_advance(struct board_extras *extras, int64_t time_ms);
