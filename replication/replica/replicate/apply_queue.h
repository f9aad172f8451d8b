/* The apply queue: hands the applier the committed log, in order, no faster than it applies it. On
 * the way it records each rise of the cluster version in the data directory. */
#pragma once

#include "replication/replica/core/core.h"

struct apply_queue {
    uint64_t index;           /* the last that the applier has been given */
    uint32_t cluster_version; /* as of that index */
    uint64_t unconsumed_weight;
    struct log_cursor cursor;
};

/* Takes over the reader. The entries after the snapshot come next. */
void apply_queue_send_snapshot(struct apply_queue *apply_queue, struct core *core,
                               struct snapshot_reader *snapshot);

void apply_queue_turn(struct apply_queue *apply_queue, struct core *core, uint64_t last_index);
