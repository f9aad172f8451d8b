#include "replication/replica/snapshot/snapshot_sender.h"

#include <errno.h>
#include <sys/param.h>

#include "proto/base/memory.h"
#include "proto/protobuf.h"
#include "replication/storage/files.h"

enum {
    CHUNK_SIZE = 512 << 10,
    RETRY_AFTER_FAILURE_MS = 1000,
};

static void close_file(struct snapshot_transfer *transfer)
{
    snapshot_reader_close(transfer->file);
    transfer->file = NULL;
    buffer_release(&transfer->chunk);
}

static bool read_chunk(struct snapshot_transfer *transfer)
{
    if (transfer->file == NULL)
        transfer->file = snapshot_reader_open(
            transfer->disk, snapshot_file_name(transfer->position.index).text, &transfer->error);
    if (transfer->file == NULL)
        return false;
    size_t size = MIN(CHUNK_SIZE, snapshot_reader_file_size(transfer->file) - transfer->offset);
    char *room = buffer_reserve(&transfer->chunk, size);
    transfer->chunk.size = size;
    return snapshot_reader_copy(transfer->file, transfer->offset, room, size, &transfer->error);
}

static void run_read(struct job *job)
{
    struct snapshot_transfer *transfer = CONTAINER_OF(job, struct snapshot_transfer, job);
    transfer->failed = !read_chunk(transfer);
}

/* Closing is a job too: it frees the blocks of a snapshot that has been replaced meanwhile. */
static void run_close(struct job *job)
{
    close_file(CONTAINER_OF(job, struct snapshot_transfer, job));
}

static void start_job(struct snapshot_transfer *transfer, struct core *core)
{
    transfer->job.run = transfer->active ? run_read : run_close;
    host_start_job(core->host, &transfer->job);
}

void snapshot_sender_request(struct snapshot_sender *sender, struct core *core, int peer)
{
    struct snapshot_transfer *transfer = &sender->to[peer];
    if (transfer->active || transfer->job.is_running || transfer->file != NULL ||
        core->host->monotonic_ms(core->host) < transfer->not_before_ms ||
        !links_is_up(core->links, peer, LANE_BULK))
        return;
    *transfer = (struct snapshot_transfer){
        .active = true,
        .id = core->host->random(core->host),
        .term = core_term(core),
        .position = core->journal.log.snapshot,
        .disk = core->disk,
    };
}

static void end(struct snapshot_transfer *transfer, struct core *core, uint64_t pause_ms)
{
    transfer->active = false;
    transfer->not_before_ms = core->host->monotonic_ms(core->host) + pause_ms;
}

/* The data in memory is whole, so a new snapshot mends the file. That must be of a later entry. */
static void replace_damaged_file(struct snapshot_transfer *transfer, struct core *core)
{
    uint64_t index = transfer->position.index;
    bool is_current = index == core->journal.log.snapshot.index;
    end(transfer, core, is_current ? RETRY_AFTER_FAILURE_MS : 0);
    if (!is_current || !consensus_can_submit(core->consensus))
        return;
    host_log(core->host, LOG_WARNING, "%s/%s is damaged or missing; taking a new snapshot",
             core->disk->path, snapshot_file_name(index).text);
    if (core->journal.log.last.index == index)
        consensus_submit_no_op(core->consensus);
    mail_post(&core->outbox, MAIL_SNAPSHOT_DAMAGED)->position = transfer->position;
}

void snapshot_sender_take_ack(struct snapshot_sender *sender, struct core *core, int peer,
                              const Wire__SnapshotAck *ack)
{
    struct snapshot_transfer *transfer = &sender->to[peer];
    if (ack->transfer != transfer->id)
        return;
    transfer->acknowledged = ack->offset;
    if (ack->state == WIRE__SNAPSHOT_ACK__STATE__DAMAGED)
        replace_damaged_file(transfer, core);
    else if (ack->state == WIRE__SNAPSHOT_ACK__STATE__UNWRITTEN)
        end(transfer, core, RETRY_AFTER_FAILURE_MS);
    else if (ack->state != WIRE__SNAPSHOT_ACK__STATE__RECEIVING)
        end(transfer, core, HEARTBEAT_MS);
}

void snapshot_sender_cancel(struct snapshot_sender *sender, int peer)
{
    sender->to[peer].active = false;
}

static bool has_read_all(const struct snapshot_transfer *transfer)
{
    return transfer->file != NULL && transfer->offset == snapshot_reader_file_size(transfer->file);
}

static void send_chunk(struct snapshot_transfer *transfer, struct core *core, int peer)
{
    Wire__Commit position = commit_message(transfer->position);
    Wire__SnapshotChunk chunk = WIRE__SNAPSHOT_CHUNK__INIT;
    chunk.transfer = transfer->id;
    chunk.term = transfer->term;
    chunk.position = &position;
    chunk.offset = transfer->offset;
    chunk.data = protobuf_bytes(buffer_slice(&transfer->chunk));
    transfer->offset += transfer->chunk.size;
    chunk.last = has_read_all(transfer);
    links_send(core->links, peer, LANE_BULK, &chunk.base);
    transfer->chunk.size = 0;
}

static void take_failure(struct snapshot_transfer *transfer, struct core *core, int peer)
{
    int code = transfer->error.code;
    if (code == ENOENT && !journal_can_adopt(&core->journal)) {
        end(transfer, core, 0); /* the file is making way for a newer one */
    } else if (code == ENOENT || code == EBADMSG || code == EIO) {
        replace_damaged_file(transfer, core);
    } else {
        host_log(core->host, LOG_WARNING, "cannot send a snapshot to %s: %s",
                 core_member(core, peer)->name, transfer->error.text);
        end(transfer, core, RETRY_AFTER_FAILURE_MS);
    }
}

static void advance(struct snapshot_transfer *transfer, struct core *core, int peer)
{
    if (transfer->active && transfer->failed)
        take_failure(transfer, core, peer);
    if (!transfer->active) {
        if (transfer->file != NULL)
            start_job(transfer, core);
        return;
    }
    if (transfer->chunk.size > 0)
        send_chunk(transfer, core, peer);
    if (!has_read_all(transfer) &&
        transfer->offset + CHUNK_SIZE <= transfer->acknowledged + SNAPSHOT_WINDOW)
        start_job(transfer, core);
}

void snapshot_sender_turn(struct snapshot_sender *sender, struct core *core)
{
    FOR_EACH_PEER (core, peer) {
        struct snapshot_transfer *transfer = &sender->to[peer];
        if (!core_is_leader(core) || transfer->term != core_term(core) ||
            !peer_set_has(core->identity.members, peer))
            transfer->active = false;
        if (!transfer->job.is_running)
            advance(transfer, core, peer);
    }
}

uint64_t snapshot_sender_index(const struct snapshot_sender *sender, const struct core *core,
                               int peer)
{
    const struct snapshot_transfer *transfer = &sender->to[peer];
    return transfer->term == core_term(core) ? transfer->position.index : 0;
}

peer_set snapshot_sender_in_use(const struct snapshot_sender *sender, const struct core *core)
{
    peer_set in_use = 0;
    FOR_EACH_PEER (core, peer) {
        if (sender->to[peer].job.is_running || sender->to[peer].file != NULL)
            in_use |= peer_bit(peer);
    }
    return in_use;
}

bool snapshot_sender_is_busy(const struct snapshot_sender *sender)
{
    for (int peer = 0; peer < PEERS_MAX; peer++) {
        if (sender->to[peer].job.is_running)
            return true;
    }
    return false;
}

void snapshot_sender_release(struct snapshot_sender *sender)
{
    for (int peer = 0; peer < PEERS_MAX; peer++)
        close_file(&sender->to[peer]);
}
