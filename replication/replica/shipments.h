/* Streams the leader's snapshot to peers that have fallen behind its log. */
#pragma once

#include "replication/replica/core.h"

enum {
    /* How much may be on its way before the receiver has written it. */
    SNAPSHOT_WINDOW = 8 << 20
};

struct shipment {
    bool active; /* until the peer says that it has ended, or cannot say so */
    uint64_t transfer;
    uint64_t term;
    struct log_position position;
    uint64_t acknowledged;
    uint64_t not_before_ms;

    /* The job's, while it runs. It opens the file, reads a chunk, or closes the file. */
    struct job job;
    bool job_running;
    bool closing;
    struct disk *disk;
    struct snapshot_reader *file;
    uint64_t offset;
    struct buffer chunk;
    bool failed;
    struct error error;
};

struct shipments {
    struct shipment to[PEERS_MAX];
};

/* Does nothing while one is under way: starting again, a slow one would never end. */
void shipments_request(struct shipments *shipments, struct core *core, int peer);

void shipments_take_ack(struct shipments *shipments, struct core *core, int peer,
                        const Wire__SnapshotAck *ack);
void shipments_cancel(struct shipments *shipments, int peer);
void shipments_turn(struct shipments *shipments, struct core *core);

/* The index of the last snapshot sent to the peer in this term, or 0. */
uint64_t shipments_index(const struct shipments *shipments, const struct core *core, int peer);

/* The peers for which a file is open. They must keep their places. */
peer_set shipments_in_use(const struct shipments *shipments, const struct core *core);

bool shipments_are_busy(const struct shipments *shipments);
void shipments_release(struct shipments *shipments);
