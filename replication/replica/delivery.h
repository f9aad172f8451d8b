/* Hands the applier the committed log, in order, no faster than it applies it. */
#pragma once

#include "replication/replica/core.h"

struct delivery {
    uint64_t index; /* the last that the applier has been given */
    uint64_t unconsumed_weight;
    struct log_cursor cursor;
};

/* Takes over the reader. The entries after the snapshot come next. */
void delivery_send_snapshot(struct delivery *delivery, struct core *core,
                            struct snapshot_reader *snapshot);

void delivery_turn(struct delivery *delivery, struct core *core);
