#include "cluster-tests/sim/tally.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

static const struct {
    const char *name;
    bool is_rare;
} events[EVENT_COUNT] = {
    [EVENT_RUN] = {"runs", false},
    [EVENT_SIMULATED_MS] = {"simulated milliseconds", false},
    [EVENT_WRITE] = {"acknowledged writes", false},
    [EVENT_READ] = {"checked reads", false},
    [EVENT_STALE_READ] = {"BOUNDED or LOCAL ones that a state older than the latest explains",
                          false},
    [EVENT_TRYAGAIN] = {"TRYAGAIN replies", false},
    [EVENT_TIMEOUT] = {"TIMEOUT replies", false},
    [EVENT_CUT_OFF] = {"requests cut off with their connection", false},
    [EVENT_APPLIED_IN_DOUBT] = {"writes applied after their client gave up", false},
    [EVENT_ELECTION] = {"elections won", false},
    [EVENT_SNAPSHOT_TAKEN] = {"snapshots taken", false},
    [EVENT_SNAPSHOT_INSTALLED] = {"snapshots installed", false},
    [EVENT_MEMBERSHIP_CHANGE] = {"changes of membership", false},
    [EVENT_WIPE] = {"members that lost their disks", false},
    [EVENT_FAULT] = {"faults", false},
    [EVENT_CRASH] = {"crashes", false},
    [EVENT_CLEAN_STOP] = {"stops on request", false},
    [EVENT_DISK_STOP] = {"stops on a disk error", false},
    [EVENT_FAILED_START] = {"starts cut short", false},
    [EVENT_REPAIR] = {"starts that dropped a torn write or restored a state file", false},
    [EVENT_RUINED] = {"nodes that refused to go on with damaged data", false},
    [EVENT_EXCUSED_STALL] = {"runs left waiting for a lost node to vouch for a torn write", true},
};

void tally_add(struct tally *sum, const struct tally *more)
{
    for (int event = 0; event < EVENT_COUNT; event++)
        sum->counts[event] += more->counts[event];
}

void tally_print(const struct tally *tally)
{
    for (int event = 0; event < EVENT_COUNT; event++)
        printf("%12" PRIu64 "  %s\n", tally->counts[event], events[event].name);
}

const char *tally_find_missing(const struct tally *tally)
{
    for (int event = 0; event < EVENT_COUNT; event++) {
        if (tally->counts[event] == 0 && !events[event].is_rare)
            return events[event].name;
    }
    return NULL;
}
