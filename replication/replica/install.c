#include "replication/replica/install.h"

#include <errno.h>
#include <inttypes.h>

#include "proto/base/memory.h"
#include "proto/protobuf.h"
#include "replication/replica/shipments.h"
#include "replication/storage/files.h"

static bool write_pending(struct install *install)
{
    struct error *error = &install->error;
    if (install->receiver == NULL)
        install->receiver =
            snapshot_receiver_start(install->core->disk, SNAPSHOT_RECEIVED_FILE, error);
    if (install->receiver == NULL ||
        !snapshot_receiver_add(install->receiver, buffer_slice(&install->writing), error))
        return false;
    if (install->task != INSTALL_WRITE_LAST)
        return true;

    install->checked = snapshot_receiver_finish(install->receiver, error);
    install->receiver = NULL;
    if (install->checked == NULL)
        return false;
    const Wire__SnapshotHeader *header = snapshot_reader_header(install->checked);
    struct membership membership;
    return (header->index == install->adoption.position.index &&
            header->term == install->adoption.position.term &&
            membership_decode_formed(protobuf_slice(header->membership), &membership, error)) ||
           error_set(error, EBADMSG, "it is not the snapshot that was announced");
}

static void close_files(struct install *install)
{
    if (install->receiver != NULL)
        snapshot_receiver_abandon(install->receiver);
    if (install->checked != NULL)
        snapshot_reader_close(install->checked);
    install->receiver = NULL;
    install->checked = NULL;
}

static void run_job(struct job *job)
{
    struct install *install = CONTAINER_OF(job, struct install, job);
    if (install->task == INSTALL_REMOVE) {
        close_files(install);
        file_discard(install->core->disk, SNAPSHOT_RECEIVED_FILE);
    } else {
        install->failed = !write_pending(install);
    }
    install->writing.size = 0;
}

static void become_idle(struct install *install)
{
    install->stage = INSTALL_IDLE;
    buffer_release(&install->unwritten);
    buffer_release(&install->writing);
}

static void finish_job(struct job *job)
{
    struct install *install = CONTAINER_OF(job, struct install, job);
    install->job_running = false;
    if (install->task == INSTALL_REMOVE)
        become_idle(install);
}

static void start_job(struct install *install)
{
    install->job_running = true;
    install->core->host->start_job(install->core->host, &install->job);
}

/* On the lane that the chunks come by, so that it cannot be lost without the sender noticing. */
static void acknowledge(struct core *core, int peer, uint64_t transfer, uint64_t offset,
                        Wire__SnapshotAck__State state)
{
    Wire__SnapshotAck ack = WIRE__SNAPSHOT_ACK__INIT;
    ack.transfer = transfer;
    ack.offset = offset;
    ack.state = state;
    links_send(core->links, peer, LANE_BULK, &ack.base);
}

static void give_up(struct install *install, Wire__SnapshotAck__State why)
{
    if (install->stage != INSTALL_RECEIVING)
        return;
    acknowledge(install->core, install->peer, install->transfer, 0, why);
    install->stage = INSTALL_DISCARDING;
}

static void on_adopted(struct adoption *adoption)
{
    struct install *install = CONTAINER_OF(adoption, struct install, adoption);
    struct core *core = install->core;
    consensus_end_install(core->consensus, snapshot_reader_header(install->checked));
    delivery_send_snapshot(install->delivery, core, install->checked);
    install->checked = NULL;
    acknowledge(core, install->peer, install->transfer, install->received,
                WIRE__SNAPSHOT_ACK__STATE__ENDED);
    host_log(core->host, LOG_INFO, "installed a snapshot from %s at index %" PRIu64,
             core_member(core, install->peer)->name, adoption->position.index);
    become_idle(install);
}

void install_init(struct install *install, struct core *core, struct delivery *delivery)
{
    *install = (struct install){
        .core = core,
        .delivery = delivery,
        .adoption = {.name = SNAPSHOT_RECEIVED_FILE, .done = on_adopted},
        .job = {.run = run_job, .done = finish_job},
    };
}

void install_release(struct install *install)
{
    close_files(install);
    become_idle(install);
}

/* One that comes late is turned down before it replaces anything. */
static bool is_wanted(const struct core *core, int peer, uint64_t term,
                      struct log_position position)
{
    const struct log *log = &core->journal.log;
    return term == core_term(core) && peer == consensus_leader(core->consensus) &&
           position.index > log->commit_index && !log_has(log, position);
}

static void begin(struct install *install, int peer, const Wire__SnapshotChunk *chunk)
{
    struct log_position position = commit_position(chunk->position);
    bool wanted = is_wanted(install->core, peer, chunk->term, position);
    /* Any earlier attempt makes way. The leader will try again when that is gone. */
    if (wanted)
        give_up(install, WIRE__SNAPSHOT_ACK__STATE__ENDED);
    if (!wanted || install->stage != INSTALL_IDLE) {
        acknowledge(install->core, peer, chunk->transfer, 0, WIRE__SNAPSHOT_ACK__STATE__ENDED);
        return;
    }
    install->stage = INSTALL_RECEIVING;
    install->peer = peer;
    install->transfer = chunk->transfer;
    install->term = chunk->term;
    install->adoption.position = position;
    install->received = install->acknowledged = 0;
    install->has_all = install->failed = false;
}

bool install_take_chunk(struct install *install, int peer, const Wire__SnapshotChunk *chunk)
{
    if (chunk->position == NULL || chunk->position->term == 0 ||
        chunk->position->term > chunk->term || chunk->data.len == 0)
        return false;
    if (chunk->offset == 0)
        begin(install, peer, chunk);
    if (install->stage != INSTALL_RECEIVING || chunk->transfer != install->transfer)
        return true;
    if (install->has_all || chunk->offset != install->received ||
        chunk->offset + chunk->data.len > install->acknowledged + SNAPSHOT_WINDOW)
        return false;
    buffer_append(&install->unwritten, chunk->data.data, chunk->data.len);
    install->received += chunk->data.len;
    install->has_all = chunk->last;
    return true;
}

void install_link_lost(struct install *install, int peer)
{
    if (peer == install->peer)
        give_up(install, WIRE__SNAPSHOT_ACK__STATE__ENDED);
}

static void write_more(struct install *install)
{
    uint64_t written = install->received - install->unwritten.size;
    if (written > install->acknowledged)
        acknowledge(install->core, install->peer, install->transfer, written,
                    WIRE__SNAPSHOT_ACK__STATE__RECEIVING);
    install->acknowledged = written;
    if (install->unwritten.size == 0)
        return;
    struct buffer emptied = install->writing;
    install->writing = install->unwritten;
    install->unwritten = emptied;
    install->task = install->has_all ? INSTALL_WRITE_LAST : INSTALL_WRITE;
    start_job(install);
}

static void go_on_receiving(struct install *install)
{
    struct core *core = install->core;
    if (install->failed) {
        host_log(core->host, LOG_WARNING, "cannot take the snapshot that %s sends: %s",
                 core_member(core, install->peer)->name, install->error.text);
        give_up(install, install->error.code == EBADMSG ? WIRE__SNAPSHOT_ACK__STATE__DAMAGED
                                                        : WIRE__SNAPSHOT_ACK__STATE__UNWRITTEN);
    } else if (!is_wanted(core, install->peer, install->term, install->adoption.position)) {
        give_up(install, WIRE__SNAPSHOT_ACK__STATE__ENDED);
    } else if (install->checked == NULL) {
        write_more(install);
    } else if (journal_can_adopt(&core->journal)) {
        consensus_begin_install(core->consensus, install->adoption.position);
        journal_adopt(&core->journal, &install->adoption);
        install->stage = INSTALL_ADOPTING;
    }
}

void install_turn(struct install *install)
{
    if (install->job_running)
        return;
    if (install->stage == INSTALL_RECEIVING)
        go_on_receiving(install);
    if (install->stage == INSTALL_DISCARDING) {
        install->task = INSTALL_REMOVE;
        start_job(install);
    }
}
