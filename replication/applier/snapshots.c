#include "replication/applier/snapshots.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/memory.h"

enum {
    RETRY_MS = 5000,
    HOLD_MS = 1000, /* beyond what writing a snapshot should take */

    /* Loading is faster than this, so a longer time was the disk's fault or that of other data. */
    SLOWEST_LOAD_BYTES_PER_MS = 50 << 10,
};

struct open_snapshot {
    STAILQ_ENTRY(open_snapshot) siblings;
    uint64_t index;
    struct snapshot_request *request;
};

static bool write_snapshot(struct frozen_job *job, struct error *error)
{
    struct snapshots *snapshots = CONTAINER_OF(job, struct snapshots, job);
    Wire__SnapshotHeader header = apply_state_to_header(snapshots->state);
    struct snapshot_writer *writer =
        snapshot_writer_start(snapshots->disk, SNAPSHOT_TAKEN_FILE, &header);
    if (snapshots->machine->save(snapshots->machine, writer, error))
        return snapshot_writer_finish(writer, error);
    snapshot_writer_abandon(writer);
    error->code = 0;
    return false;
}

static void on_written(struct frozen_job *job, const struct error *error)
{
    struct snapshots *snapshots = CONTAINER_OF(job, struct snapshots, job);
    snapshots->stage = error == NULL ? SNAPSHOT_WRITTEN : SNAPSHOT_UNWRITTEN;
    if (error != NULL)
        snapshots->error = *error;
    snapshots->record.written += error == NULL;
    snapshots->record.failed += error != NULL;
    snapshots->record.last_duration_ms =
        snapshots->host->monotonic_ms(snapshots->host) - snapshots->started_ms;
    if (error == NULL)
        snapshots->pass_ms = snapshots->record.last_duration_ms;
}

void snapshots_init(struct snapshots *snapshots, struct host *host, struct disk *disk,
                    struct state_machine *machine, const struct apply_state *state,
                    const struct applier_options *options)
{
    *snapshots = (struct snapshots){
        .host = host,
        .disk = disk,
        .machine = machine,
        .state = state,
        .min_log_size = options->snapshot_log_size,
        .min_replay_ms = options->snapshot_replay_ms,
        .job = {write_snapshot, on_written},
    };
    STAILQ_INIT(&snapshots->requests);
}

/* Returns what was given with it. */
static struct snapshot_request *close_oldest(struct snapshots *snapshots)
{
    struct open_snapshot *oldest = STAILQ_FIRST(&snapshots->requests);
    struct snapshot_request *request = oldest->request;
    STAILQ_REMOVE_HEAD(&snapshots->requests, siblings);
    free(oldest);
    return request;
}

void snapshots_release(struct snapshots *snapshots)
{
    while (!STAILQ_EMPTY(&snapshots->requests))
        close_oldest(snapshots);
}

void snapshots_request(struct snapshots *snapshots, struct snapshot_request *request)
{
    struct open_snapshot *added = must_malloc(sizeof *added);
    *added = (struct open_snapshot){.index = snapshots->state->applied.index, .request = request};
    STAILQ_INSERT_TAIL(&snapshots->requests, added, siblings);
}

static void end_requests_through(struct snapshots *snapshots, uint64_t index,
                                 const struct error *error)
{
    while (!STAILQ_EMPTY(&snapshots->requests) &&
           STAILQ_FIRST(&snapshots->requests)->index <= index) {
        struct snapshot_request *request = close_oldest(snapshots);
        request->ended(request, error);
    }
}

void snapshots_fail_requests(struct snapshots *snapshots, const struct error *error)
{
    end_requests_through(snapshots, UINT64_MAX, error);
}

/* An estimate. Writing a snapshot takes no longer than loading it. */
static uint64_t load_ms(const struct snapshots *snapshots)
{
    uint64_t size = snapshots->machine->size(snapshots->machine);
    return MIN(snapshots->pass_ms, size / SLOWEST_LOAD_BYTES_PER_MS);
}

/* A replay may take as long as the load, and a little more. Half of that is left for what is
 * applied while the snapshot is being written. */
bool snapshots_replay_is_long(const struct snapshots *snapshots)
{
    return snapshots->min_replay_ms != 0 &&
           snapshots->replay_ms >= snapshots->min_replay_ms + load_ms(snapshots) / 2;
}

static bool replay_is_too_long(const struct snapshots *snapshots)
{
    return snapshots->min_replay_ms != 0 &&
           snapshots->replay_ms >= snapshots->min_replay_ms * 5 / 4 + load_ms(snapshots);
}

void snapshots_note_long_turn(struct snapshots *snapshots, uint64_t now_ms)
{
    if (snapshots->hold_until_ms == 0 && replay_is_too_long(snapshots))
        snapshots->hold_until_ms = now_ms + HOLD_MS + 2 * load_ms(snapshots);
}

bool snapshots_hold_entries(const struct snapshots *snapshots, struct alarm *alarm)
{
    return !alarm_due(alarm, snapshots->hold_until_ms);
}

void snapshots_note_stored(struct snapshots *snapshots, uint64_t index)
{
    snapshots->stage = SNAPSHOT_IDLE;
    snapshots->durable_index = MAX(snapshots->durable_index, index);
    snapshots->log_weight -= snapshots->covered_weight;
    snapshots->durable_size = snapshots->covered_size;
    snapshots->retry_ms = 0;
    snapshots->replay_ms -= snapshots->covered_ms;

    /* If a slow entry came after this snapshot, the hold goes on for the next. */
    uint64_t now_ms = snapshots->host->monotonic_ms(snapshots->host);
    bool was_holding = now_ms < snapshots->hold_until_ms;
    snapshots->hold_until_ms = 0;
    if (was_holding)
        snapshots_note_long_turn(snapshots, now_ms);
}

void snapshots_note_loaded(struct snapshots *snapshots, uint64_t index, uint64_t duration_ms)
{
    snapshots->durable_index = MAX(snapshots->durable_index, index);
    snapshots->log_weight = snapshots->covered_weight = 0;
    snapshots->replay_ms = snapshots->covered_ms = snapshots->hold_until_ms = 0;
    snapshots->pass_ms = duration_ms;
    snapshots->durable_size = snapshots->covered_size =
        snapshots->machine->size(snapshots->machine);
    snapshots->record.loaded++;
}

struct size_report snapshots_sizes(const struct snapshots *snapshots)
{
    return (struct size_report){
        .applied_index = snapshots->state->applied.index,
        .data_bytes = snapshots->machine->size(snapshots->machine),
        .snapshot_index = snapshots->durable_index,
        .data_bytes_at_snapshot = snapshots->durable_size,
        .log_weight = snapshots->log_weight,
        .snapshot_failed = snapshots->retry_ms != 0,
    };
}

static bool is_due(struct snapshots *snapshots, struct alarm *alarm)
{
    if (snapshots->state->applied.index < MAX(snapshots->durable_index + 1, SNAPSHOT_FIRST_INDEX))
        return false;
    bool is_damaged =
        snapshots->damaged_index != 0 && snapshots->damaged_index >= snapshots->durable_index;
    bool is_outgrown = snapshots->log_weight >= snapshots->min_log_size &&
                       snapshots->log_weight >= snapshots->machine->size(snapshots->machine);
    bool is_wanted = snapshots->wanted_index > snapshots->durable_index;
    return !STAILQ_EMPTY(&snapshots->requests) ||
           ((is_damaged || is_wanted || is_outgrown || snapshots_replay_is_long(snapshots)) &&
            alarm_due(alarm, snapshots->retry_ms));
}

static void answer_requests(struct snapshots *snapshots)
{
    struct error error;
    if (snapshots->durable_index > 0) {
        end_requests_through(snapshots, snapshots->durable_index, NULL);
    } else if (snapshots->state->applied.index < SNAPSHOT_FIRST_INDEX) {
        error_set(&error, 0, "this node has not heard from a leader yet, and has nothing to save");
        snapshots_fail_requests(snapshots, &error);
    }
}

const struct error *snapshots_turn(struct snapshots *snapshots, struct alarm *alarm,
                                   struct mail_queue *outbox)
{
    if (snapshots->stage == SNAPSHOT_UNWRITTEN) {
        snapshots->stage = SNAPSHOT_IDLE;
        if (snapshots->error.code == 0)
            return &snapshots->error;
        host_log(snapshots->host, LOG_WARNING, "cannot take a snapshot: %s", snapshots->error.text);
        end_requests_through(snapshots, snapshots->position.index, &snapshots->error);
        snapshots->retry_ms = alarm->now_ms + RETRY_MS;
        snapshots->hold_until_ms = alarm->now_ms;
        alarm_set(alarm, alarm->now_ms); /* for the entries that were held */
    }
    if (snapshots->stage == SNAPSHOT_WRITTEN) {
        snapshots->stage = SNAPSHOT_STORING;
        struct mail *mail = mail_post(outbox, MAIL_SNAPSHOT_TAKEN);
        mail->position = snapshots->position;
        mail->number = snapshots->machine->size(snapshots->machine);
    }
    answer_requests(snapshots);
    if (snapshots->stage == SNAPSHOT_IDLE && is_due(snapshots, alarm)) {
        snapshots->stage = SNAPSHOT_WRITING;
        snapshots->started_ms = snapshots->host->monotonic_ms(snapshots->host);
        snapshots->position = snapshots->state->applied;
        snapshots->covered_weight = snapshots->log_weight;
        snapshots->covered_ms = snapshots->replay_ms;
        snapshots->covered_size = snapshots->machine->size(snapshots->machine);
        snapshots->host->start_frozen_job(snapshots->host, &snapshots->job);
    }
    return NULL;
}
