/* Log compaction: has the store adopt each snapshot that the applier takes, in place of the one
 * before, and drops the entries that it covers and no peer still needs. */
#pragma once

#include "replication/replica/core/core.h"
#include "replication/replica/health/peer_status.h"
#include "replication/replica/snapshot/snapshot_sender.h"

/* The log that is kept for a peer which is catching up. */
struct log_hold {
    uint64_t until_index; /* the snapshot that it was first found behind */
    uint64_t since_bytes; /* the log's running total at that time */
};

struct compaction {
    struct core *core;
    const struct snapshot_sender *sender;
    const struct peer_statuses *peers;
    bool waiting;
    struct adoption adoption;
    uint64_t snapshot_size;
    struct log_hold holds[PEERS_MAX];
};

void compaction_init(struct compaction *compaction, struct core *core,
                     const struct snapshot_sender *sender, const struct peer_statuses *peers);

/* Answered by MAIL_SNAPSHOT_STORED. */
void compaction_take_snapshot(struct compaction *compaction, struct log_position position,
                              uint64_t size);

void compaction_turn(struct compaction *compaction);
