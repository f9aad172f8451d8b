/* Streams the leader's snapshot to peers that have fallen behind its log. */
#pragma once

#include "replication/replica/core/core.h"

enum {
    /* How much may be on its way before the receiver has written it. */
    SNAPSHOT_WINDOW = 8 << 20
};

struct snapshot_transfer {
    bool active; /* until the peer says that it has ended, or cannot say so */
    uint64_t id;
    uint64_t term;
    struct log_position position;
    uint64_t acknowledged;
    uint64_t not_before_ms;

    /* The job's, while it runs. It opens the file, reads a chunk, or closes the file. */
    struct job job;
    struct disk *disk;
    struct snapshot_reader *file;
    uint64_t offset;
    struct buffer chunk;
    bool failed;
    struct error error;
};

struct snapshot_sender {
    struct snapshot_transfer to[PEERS_MAX];
};

/* Does nothing while one is under way: starting again, a slow one would never end. */
void snapshot_sender_request(struct snapshot_sender *sender, struct core *core, int peer);

void snapshot_sender_take_ack(struct snapshot_sender *sender, struct core *core, int peer,
                              const Wire__SnapshotAck *ack);
void snapshot_sender_cancel(struct snapshot_sender *sender, int peer);
void snapshot_sender_turn(struct snapshot_sender *sender, struct core *core);

/* The index of the last snapshot sent to the peer in this term, or 0. */
uint64_t snapshot_sender_index(const struct snapshot_sender *sender, const struct core *core,
                               int peer);

/* The peers for which a file is open. They must keep their places. */
peer_set snapshot_sender_in_use(const struct snapshot_sender *sender, const struct core *core);

bool snapshot_sender_is_busy(const struct snapshot_sender *sender);
void snapshot_sender_release(struct snapshot_sender *sender);
