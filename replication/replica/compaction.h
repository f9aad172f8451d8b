/* Adopts the snapshots that the applier takes, and cuts the log behind them. */
#pragma once

#include "replication/replica/core.h"
#include "replication/replica/pulses.h"
#include "replication/replica/shipments.h"

/* The log that is kept for a peer which is catching up. */
struct log_hold {
    uint64_t until_index; /* the snapshot that it was first found behind */
    uint64_t since_bytes; /* the log's running total at that time */
};

struct compaction {
    struct core *core;
    const struct shipments *shipments;
    const struct pulses *pulses;
    bool waiting;
    struct adoption adoption;
    uint64_t snapshot_size;
    struct log_hold holds[PEERS_MAX];
};

void compaction_init(struct compaction *compaction, struct core *core,
                     const struct shipments *shipments, const struct pulses *pulses);

/* Answered by MAIL_SNAPSHOT_STORED. */
void compaction_take_snapshot(struct compaction *compaction, struct log_position position,
                              uint64_t size);

void compaction_turn(struct compaction *compaction);
