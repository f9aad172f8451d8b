/* Counts of what happened, so that a simulator that has gone idle is noticed. */
#pragma once

#include <stdint.h>

enum event {
    EVENT_RUN,
    EVENT_SIMULATED_MS,
    EVENT_WRITE,
    EVENT_READ,
    EVENT_STALE_READ,
    EVENT_TRYAGAIN,
    EVENT_TIMEOUT,
    EVENT_CUT_OFF,
    EVENT_APPLIED_IN_DOUBT,
    EVENT_ELECTION,
    EVENT_SNAPSHOT_TAKEN,
    EVENT_SNAPSHOT_INSTALLED,
    EVENT_MEMBERSHIP_CHANGE,
    EVENT_WIPE,
    EVENT_FAULT,
    EVENT_CRASH,
    EVENT_CLEAN_STOP,
    EVENT_DISK_STOP,
    EVENT_FAILED_START,
    EVENT_REPAIR,
    EVENT_RUINED,
    EVENT_EXCUSED_STALL,
    EVENT_COUNT,
};

struct tally {
    uint64_t counts[EVENT_COUNT];
};

void tally_add(struct tally *sum, const struct tally *more);
void tally_print(const struct tally *tally);

/* Names something that any few hundred random runs should bring about and these did not, or
 * returns NULL. */
const char *tally_find_missing(const struct tally *tally);
