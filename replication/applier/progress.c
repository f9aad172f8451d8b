#include "replication/applier/progress.h"

#include "proto/protobuf.h"
#include "replication/storage/snapshot_file.h"

Wire__SnapshotHeader progress_to_header(const struct progress *progress)
{
    Wire__SnapshotHeader header = WIRE__SNAPSHOT_HEADER__INIT;
    header.version = SNAPSHOT_VERSION;
    header.index = progress->applied.index;
    header.term = progress->applied.term;
    header.time_ms = progress->time_ms;
    header.membership = protobuf_bytes(buffer_slice(&progress->membership));
    header.membership_index = progress->membership_index;
    header.n_origins = progress->origins.count;
    header.origins = progress->origins.items;
    return header;
}

void progress_load(struct progress *progress, const Wire__SnapshotHeader *header)
{
    progress->applied = (struct log_position){header->index, header->term};
    progress->time_ms = header->time_ms;
    progress_set_membership(progress, protobuf_slice(header->membership), header->membership_index);
    origins_load(&progress->origins, header);
}

void progress_set_membership(struct progress *progress, struct slice membership, uint64_t index)
{
    progress->membership.size = 0;
    buffer_append(&progress->membership, membership.data, membership.size);
    progress->membership_index = index;
}

void progress_release(struct progress *progress)
{
    buffer_release(&progress->membership);
    origins_release(&progress->origins);
}
