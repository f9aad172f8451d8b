/* Decides when to take a snapshot, and has it written from a frozen copy of the state. Taking one
 * each time the log has grown by the state's own size keeps their cost in proportion to the writes.
 */
#pragma once

#include <sys/queue.h>

#include "replication/applier/apply_state.h"
#include "replication/io/alarm.h"
#include "replication/io/host.h"
#include "replication/mail.h"
#include "replication/state_machine.h"

enum snapshot_stage {
    SNAPSHOT_IDLE,
    SNAPSHOT_WRITING,
    SNAPSHOT_WRITTEN,
    SNAPSHOT_UNWRITTEN, /* see `error` */
    SNAPSHOT_STORING,
};

struct snapshots {
    struct host *host;
    struct disk *disk;
    struct state_machine *machine;
    const struct apply_state *state;
    uint64_t min_log_size;

    uint64_t durable_index;
    uint64_t damaged_index; /* of one that must be replaced */
    uint64_t log_weight;    /* applied since the last one */
    STAILQ_HEAD(, open_snapshot) requests;

    struct frozen_job job;
    enum snapshot_stage stage;
    struct log_position position;
    uint64_t covered_weight;
    uint64_t started_ms;
    uint64_t retry_ms;
    struct snapshot_record record;
    struct error error;
};

void snapshots_init(struct snapshots *snapshots, struct host *host, struct disk *disk,
                    struct state_machine *machine, const struct apply_state *state,
                    uint64_t min_log_size);
void snapshots_release(struct snapshots *snapshots);

void snapshots_request(struct snapshots *snapshots, struct snapshot_request *request);

/* A snapshot has become this node's: the one being stored, or one that is being loaded. */
void snapshots_note_stored(struct snapshots *snapshots, uint64_t index);
void snapshots_note_loaded(struct snapshots *snapshots, uint64_t index);

/* Only while the state is whole. Returns an error if the state was found to be damaged. */
const struct error *snapshots_turn(struct snapshots *snapshots, struct alarm *alarm,
                                   struct mail_queue *outbox);

void snapshots_fail_requests(struct snapshots *snapshots, const struct error *error);
