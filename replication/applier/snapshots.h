/* Decides when to take a snapshot, and has it written from a frozen copy of the state. Taking one
 * each time the log has grown by the state's own size keeps their cost in proportion to the writes.
 *
 * A small entry can take seconds to apply, and would again at a restart. So a snapshot is also due
 * by the time that applying has taken since the last one. Slow entries that follow each other would
 * outrun the snapshots, and are held back while one is on its way to the disk. */
#pragma once

#include <sys/queue.h>

#include "replication/applier/applier.h"
#include "replication/applier/apply_state.h"
#include "replication/applier/mail.h"
#include "replication/applier/state_machine.h"
#include "replication/io/alarm.h"
#include "replication/io/host.h"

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
    uint64_t min_replay_ms;

    uint64_t durable_index;
    uint64_t damaged_index; /* of one that must be replaced */
    uint64_t wanted_index;  /* the disk needs one of this index or later */
    uint64_t durable_size;  /* of the state that the last one holds */
    uint64_t log_weight;    /* applied since the last one */
    uint64_t replay_ms;     /* what applying that took */
    uint64_t pass_ms;       /* what the last one took to write or to load */
    uint64_t hold_until_ms; /* 0 if no hold has begun; a node holds once for each snapshot */
    STAILQ_HEAD(, open_snapshot) requests;

    struct frozen_job job;
    enum snapshot_stage stage;
    struct log_position position;
    uint64_t covered_weight;
    uint64_t covered_ms;
    uint64_t covered_size;
    uint64_t started_ms;
    uint64_t retry_ms;
    struct snapshot_record record;
    struct error error;
};

void snapshots_init(struct snapshots *snapshots, struct host *host, struct disk *disk,
                    struct state_machine *machine, const struct apply_state *state,
                    const struct applier_options *options);
void snapshots_release(struct snapshots *snapshots);

void snapshots_request(struct snapshots *snapshots, struct snapshot_request *request);

/* A snapshot has become this node's: the one being stored, or one that is being loaded. */
void snapshots_note_stored(struct snapshots *snapshots, uint64_t index);
void snapshots_note_loaded(struct snapshots *snapshots, uint64_t index, uint64_t duration_ms);

/* Whether enough has been applied for a snapshot to be due by time. */
bool snapshots_replay_is_long(const struct snapshots *snapshots);

/* Only slow commands begin a hold. Ordinary load is never stalled by a slow disk. */
void snapshots_note_long_turn(struct snapshots *snapshots, uint64_t now_ms);

/* Whether nothing should be applied in this turn. A hold is bounded, since a disk may be stuck. */
bool snapshots_hold_entries(const struct snapshots *snapshots, struct alarm *alarm);

struct size_report snapshots_sizes(const struct snapshots *snapshots);

/* Only while the state is whole. Returns an error if the state was found to be damaged. */
const struct error *snapshots_turn(struct snapshots *snapshots, struct alarm *alarm,
                                   struct mail_queue *outbox);

void snapshots_fail_requests(struct snapshots *snapshots, const struct error *error);
