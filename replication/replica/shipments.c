#include "replication/replica/shipments.h"

#include <errno.h>
#include <sys/param.h>

#include "proto/base/memory.h"
#include "proto/protobuf.h"
#include "replication/storage/files.h"

enum {
    CHUNK_SIZE = 512 << 10,
    RETRY_AFTER_FAILURE_MS = 1000,
};

static void close_file(struct shipment *shipment)
{
    if (shipment->file != NULL)
        snapshot_reader_close(shipment->file);
    shipment->file = NULL;
    buffer_release(&shipment->chunk);
}

static bool read_chunk(struct shipment *shipment)
{
    if (shipment->file == NULL)
        shipment->file = snapshot_reader_open(
            shipment->disk, snapshot_file_name(shipment->position.index).text, &shipment->error);
    if (shipment->file == NULL)
        return false;
    size_t size = MIN(CHUNK_SIZE, snapshot_reader_file_size(shipment->file) - shipment->offset);
    char *room = buffer_reserve(&shipment->chunk, size);
    shipment->chunk.size = size;
    return snapshot_reader_copy(shipment->file, shipment->offset, room, size, &shipment->error);
}

/* Closing is a job too: it frees the blocks of a snapshot that has been replaced meanwhile. */
static void run_job(struct job *job)
{
    struct shipment *shipment = CONTAINER_OF(job, struct shipment, job);
    if (shipment->closing)
        close_file(shipment);
    else
        shipment->failed = !read_chunk(shipment);
}

static void finish_job(struct job *job)
{
    CONTAINER_OF(job, struct shipment, job)->job_running = false;
}

static void start_job(struct shipment *shipment, struct core *core)
{
    shipment->job_running = true;
    shipment->closing = !shipment->active;
    core->host->start_job(core->host, &shipment->job);
}

void shipments_request(struct shipments *shipments, struct core *core, int peer)
{
    struct shipment *shipment = &shipments->to[peer];
    if (shipment->active || shipment->job_running || shipment->file != NULL ||
        core->host->monotonic_ms(core->host) < shipment->not_before_ms ||
        !links_is_up(core->links, peer, LANE_BULK))
        return;
    *shipment = (struct shipment){
        .active = true,
        .transfer = core->host->random(core->host),
        .term = core_term(core),
        .position = core->journal.log.snapshot,
        .job = {.run = run_job, .done = finish_job},
        .disk = core->disk,
    };
}

static void end(struct shipment *shipment, struct core *core, uint64_t pause_ms)
{
    shipment->active = false;
    shipment->not_before_ms = core->host->monotonic_ms(core->host) + pause_ms;
}

/* The data in memory is whole, so a new snapshot mends the file. That must be of a later entry. */
static void replace_damaged_file(struct shipment *shipment, struct core *core)
{
    uint64_t index = shipment->position.index;
    bool is_current = index == core->journal.log.snapshot.index;
    end(shipment, core, is_current ? RETRY_AFTER_FAILURE_MS : 0);
    if (!is_current || !consensus_can_submit(core->consensus))
        return;
    host_log(core->host, LOG_WARNING, "%s/%s is damaged or missing; taking a new snapshot",
             core->disk->path, snapshot_file_name(index).text);
    if (core->journal.log.last.index == index)
        consensus_submit_no_op(core->consensus);
    mail_post(&core->outbox, MAIL_SNAPSHOT_DAMAGED)->position = shipment->position;
}

void shipments_take_ack(struct shipments *shipments, struct core *core, int peer,
                        const Wire__SnapshotAck *ack)
{
    struct shipment *shipment = &shipments->to[peer];
    if (ack->transfer != shipment->transfer)
        return;
    shipment->acknowledged = ack->offset;
    if (ack->state == WIRE__SNAPSHOT_ACK__STATE__DAMAGED)
        replace_damaged_file(shipment, core);
    else if (ack->state == WIRE__SNAPSHOT_ACK__STATE__UNWRITTEN)
        end(shipment, core, RETRY_AFTER_FAILURE_MS);
    else if (ack->state != WIRE__SNAPSHOT_ACK__STATE__RECEIVING)
        end(shipment, core, HEARTBEAT_MS);
}

void shipments_cancel(struct shipments *shipments, int peer)
{
    shipments->to[peer].active = false;
}

static bool has_read_all(const struct shipment *shipment)
{
    return shipment->file != NULL && shipment->offset == snapshot_reader_file_size(shipment->file);
}

static void send_chunk(struct shipment *shipment, struct core *core, int peer)
{
    Wire__Commit position = commit_message(shipment->position);
    Wire__SnapshotChunk chunk = WIRE__SNAPSHOT_CHUNK__INIT;
    chunk.transfer = shipment->transfer;
    chunk.term = shipment->term;
    chunk.position = &position;
    chunk.offset = shipment->offset;
    chunk.data = protobuf_bytes(buffer_slice(&shipment->chunk));
    shipment->offset += shipment->chunk.size;
    chunk.last = has_read_all(shipment);
    links_send(core->links, peer, LANE_BULK, &chunk.base);
    shipment->chunk.size = 0;
}

static void take_failure(struct shipment *shipment, struct core *core, int peer)
{
    int code = shipment->error.code;
    if (code == ENOENT && !journal_can_adopt(&core->journal)) {
        end(shipment, core, 0); /* the file is making way for a newer one */
    } else if (code == ENOENT || code == EBADMSG || code == EIO) {
        replace_damaged_file(shipment, core);
    } else {
        host_log(core->host, LOG_WARNING, "cannot send a snapshot to %s: %s",
                 core_member(core, peer)->name, shipment->error.text);
        end(shipment, core, RETRY_AFTER_FAILURE_MS);
    }
}

static void advance(struct shipment *shipment, struct core *core, int peer)
{
    if (shipment->active && shipment->failed)
        take_failure(shipment, core, peer);
    if (!shipment->active) {
        if (shipment->file != NULL)
            start_job(shipment, core);
        return;
    }
    if (shipment->chunk.size > 0)
        send_chunk(shipment, core, peer);
    if (!has_read_all(shipment) &&
        shipment->offset + CHUNK_SIZE <= shipment->acknowledged + SNAPSHOT_WINDOW)
        start_job(shipment, core);
}

void shipments_turn(struct shipments *shipments, struct core *core)
{
    FOR_EACH_PEER (core, peer) {
        struct shipment *shipment = &shipments->to[peer];
        if (!core_is_leader(core) || shipment->term != core_term(core) ||
            !peer_set_has(core->identity.members, peer))
            shipment->active = false;
        if (!shipment->job_running)
            advance(shipment, core, peer);
    }
}

uint64_t shipments_index(const struct shipments *shipments, const struct core *core, int peer)
{
    const struct shipment *shipment = &shipments->to[peer];
    return shipment->term == core_term(core) ? shipment->position.index : 0;
}

peer_set shipments_in_use(const struct shipments *shipments, const struct core *core)
{
    peer_set in_use = 0;
    FOR_EACH_PEER (core, peer) {
        if (shipments->to[peer].job_running || shipments->to[peer].file != NULL)
            in_use |= peer_bit(peer);
    }
    return in_use;
}

bool shipments_are_busy(const struct shipments *shipments)
{
    for (int peer = 0; peer < PEERS_MAX; peer++) {
        if (shipments->to[peer].job_running)
            return true;
    }
    return false;
}

void shipments_release(struct shipments *shipments)
{
    for (int peer = 0; peer < PEERS_MAX; peer++)
        close_file(&shipments->to[peer]);
}
