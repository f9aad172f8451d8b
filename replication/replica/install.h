/* Receives the leader's snapshot, checks all of it, and puts it in place of the log. Until that
 * last step it is only a spare file, so an attempt can be given up at any point. */
#pragma once

#include "replication/replica/core.h"
#include "replication/replica/delivery.h"

enum install_stage {
    INSTALL_IDLE,
    INSTALL_RECEIVING,
    INSTALL_ADOPTING,
    INSTALL_DISCARDING,
};

struct install {
    struct core *core;
    struct delivery *delivery;
    enum install_stage stage;
    int peer;
    uint64_t transfer;
    uint64_t term;
    uint64_t received;
    uint64_t acknowledged;
    bool has_all;
    struct buffer unwritten;
    struct adoption adoption;

    /* The job's, while it runs. */
    struct job job;
    bool job_running;
    enum {
        INSTALL_WRITE,
        INSTALL_WRITE_LAST,
        INSTALL_REMOVE
    } task;
    struct buffer writing;
    struct snapshot_receiver *receiver;
    struct snapshot_reader *checked;
    bool failed;
    struct error error;
};

void install_init(struct install *install, struct core *core, struct delivery *delivery);
void install_release(struct install *install);

/* False if the chunk is malformed. */
bool install_take_chunk(struct install *install, int peer, const Wire__SnapshotChunk *chunk);

void install_link_lost(struct install *install, int peer);
void install_turn(struct install *install);
