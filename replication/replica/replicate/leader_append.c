#include "replication/replica/replicate/leader_append.h"

#include "proto/log.pb-c.h"
#include "proto/protobuf.h"

bool leader_append(struct core *core, struct peer_statuses *peers, struct slice proposal,
                   uint64_t origin_limit)
{
    const struct log *log = &core->journal.log;
    struct memory_stamp memory;
    if (!memory_watch_stamp(&peers->memory, core, origin_limit, &memory))
        return false;
    struct time_stamp time = cluster_clock_stamp(&peers->clock, core);
    Wire__Batch batch = WIRE__BATCH__INIT;
    batch.version = BATCH_VERSION;
    batch.time_ms = time.time_ms;
    batch.time_is_confirmed = time.is_confirmed;
    bool short_of_disk = peer_status_room(peers, core) != ROOM_TO_GROW;
    batch.over_memory_limit = memory.over_limit || short_of_disk;
    batch.short_of_disk = short_of_disk && core->identity.cluster_version >= 2;
    batch.charge_ceiling = memory.charge_ceiling;
    batch.proposal = protobuf_bytes(proposal);
    size_t size = wire__batch__get_packed_size(&batch);
    if (!consensus_can_submit(core->consensus) || log_is_congested(log) || size > ENTRY_MAX_SIZE)
        return false;

    struct log_position next = {log->last.index + 1, core_term(core)};
    struct entry *entry = entry_create(next, ENTRY_BATCH, size);
    wire__batch__pack(&batch, (uint8_t *)entry->data);
    consensus_submit(core->consensus, entry);
    return true;
}
