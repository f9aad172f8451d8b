#include "replication/applier/apply_state.h"

#include "proto/protobuf.h"

Wire__SnapshotHeader apply_state_to_header(const struct apply_state *state)
{
    Wire__SnapshotHeader header = WIRE__SNAPSHOT_HEADER__INIT;
    header.version = state->cluster_version;
    header.index = state->applied.index;
    header.term = state->applied.term;
    header.time_ms = state->time_ms;
    header.membership = protobuf_bytes(buffer_slice(&state->membership));
    header.membership_index = state->membership_index;
    header.n_dedup_table = state->dedup.count;
    header.dedup_table = state->dedup.items;
    return header;
}

void apply_state_load(struct apply_state *state, const Wire__SnapshotHeader *header)
{
    state->applied = (struct log_position){header->index, header->term};
    state->cluster_version = header->version;
    state->time_ms = header->time_ms;
    apply_state_set_membership(state, protobuf_slice(header->membership), header->membership_index);
    dedup_table_load(&state->dedup, header);
}

void apply_state_set_membership(struct apply_state *state, struct slice membership, uint64_t index)
{
    state->membership.size = 0;
    buffer_append(&state->membership, membership.data, membership.size);
    state->membership_index = index;
}

void apply_state_release(struct apply_state *state)
{
    buffer_release(&state->membership);
    dedup_table_release(&state->dedup);
}
