/* The half of replication that lives on the state machine's loop. It turns proposals into
 * exactly-once applications, waits for read indexes, and takes and loads snapshots. The other half,
 * the Raft node, runs Raft; the two only exchange mail.
 *
 * Requests end in a call on the state machine, never from within the call that made them, and
 * within the request timeout (snapshots aside). */
#pragma once

#include <stdint.h>

#include "proto/base/buffer.h"
#include "replication/applier/state_machine.h"
#include "replication/io/host.h"
#include "replication/status.h"

enum {
    PROPOSAL_MAX_SIZE = 128 << 20,

    /* Keeps a restart within 3 s plus twice the time to load the data. */
    SNAPSHOT_REPLAY_MS = 2000,
};

struct applier;

/* False while so much is under way that the caller should stop gathering writes. */
bool applier_has_room(const struct applier *applier);

/* Copies the commands, which may be empty. A proposal that is applied does all that a read index
 * does, and settles every earlier proposal of this node: each has taken effect or never will. */
void applier_propose(struct applier *applier, struct slice commands,
                     struct proposal_request *request);

/* Milliseconds as requests count them: monotonic, and still while this node runs a slow command. */
uint64_t applier_waiting_clock_ms(const struct applier *applier);

/* For commands that have waited this long for room, by that clock. It comes off their timeout. */
void applier_propose_late(struct applier *applier, struct slice commands,
                          struct proposal_request *request, uint64_t waited_ms);

/* Ends once the state has caught up with the leader's commit index as of now. */
void applier_request_read_index(struct applier *applier, struct read_index_request *request);
void applier_request_snapshot(struct applier *applier, struct snapshot_request *request);

/* Opens the snapshot at the status's `snapshot_index`. That fails once a newer one has replaced it.
 * It blocks, and may be called from a job. */
struct snapshot_reader *applier_open_snapshot(const struct applier *applier, uint64_t index,
                                              struct error *error);

/* Take the member from applier_status(). A change is made once it is committed. */
void applier_request_change(struct applier *applier, const struct change *change,
                            struct change_request *request);

/* Transfers the leadership, lets open requests end, and then calls stopped(). Requests that are
 * made meanwhile may be cut short. */
void applier_stop(struct applier *applier);

/* Asks for a turn within this time, as when end_turn() leaves work undone. Holds for one turn. */
void applier_wake_within(struct applier *applier, uint64_t delay_ms);

/* True while the state is being replaced by a snapshot's. */
bool applier_is_loading(const struct applier *applier);

const struct replication_status *applier_status(const struct applier *applier);

/* The rest is for whatever drives the applier: the runtime, or a simulator. */

struct disk;
struct mail_queue;

struct applier_options {
    uint64_t request_timeout_ms;
    uint64_t snapshot_log_size;  /* snapshot when the log passes both this and the state's size */
    uint64_t snapshot_replay_ms; /* or when it took about this long to apply; 0 for never */
};

struct applier *applier_create(const struct applier_options *options, struct host *host,
                               struct disk *disk, struct state_machine *machine);

/* Empties the inbox, does a bounded amount of work, and adds to the outbox. Call it after any
 * event on the loop. Returns the monotonic time by which it must be called again. */
uint64_t applier_turn(struct applier *applier, struct mail_queue *inbox, struct mail_queue *outbox);

bool applier_has_stopped(const struct applier *applier);

/* No job of the applier's may be running. */
void applier_destroy(struct applier *applier);
