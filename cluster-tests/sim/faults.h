/* What can go wrong. To add a fault, write a function and give it a row in the table. */
#pragma once

#include "cluster-tests/sim/run.h"

enum fault_kind {
    FAULT_KILL,
    FAULT_POWER_LOSS,
    FAULT_CRASH_IN_JOB,
    FAULT_CRASH_IN_START,
    FAULT_BLACKOUT,
    FAULT_STOP,
    FAULT_PAUSE,
    FAULT_ISOLATION,
    FAULT_CUT_OFF,
    FAULT_SPLIT,
    FAULT_PARTIAL_PARTITION,
    FAULT_ONE_WAY,
    FAULT_CLOG,
    FAULT_RESET,
    FAULT_DELAY,
    FAULT_LOSS,
    FAULT_DAMAGED_FRAME,
    FAULT_SLOW_LOOKUPS,
    FAULT_MOVE,
    FAULT_MOVE_ALL,
    FAULT_CLOCK_JUMP,
    FAULT_CLOCK_STEP,
    FAULT_STARVATION,
    FAULT_STUCK_MACHINE,
    FAULT_SLOW_DISK,
    FAULT_SLOW_SYNCS,
    FAULT_HUNG_DISK,
    FAULT_FULL_DISK,
    FAULT_FAILED_SYNC,
    FAULT_DAMAGED_FILE,

    /* The operator's doings: to the members, and to the nodes' releases. */
    FAULT_PROMOTE,
    FAULT_DEMOTE,
    FAULT_REMOVE,
    FAULT_TRANSFER,
    FAULT_WIPE,
    FAULT_OLD_COPY,
    FAULT_UPGRADE,
    FAULT_ROLL_BACK,
    FAULT_COUNT,
};

#define FAULT_BIT(kind) (UINT64_C(1) << (kind))

struct fault {
    const char *name;

    /* Strikes at or around that node, which may be down. What ends by itself does at `until_us`. */
    void (*inject)(struct run *run, int node, uint64_t until_us);

    /* Optional, for what does not. It must do no harm where the fault never struck. */
    void (*mend)(struct run *run, int node);
};

extern const struct fault faults[FAULT_COUNT];

/* Flips a bit in, truncates or deletes one of the node's files, whatever the budget. */
void fault_damage_a_file(struct run *run, int node);
