#include "replication/cluster_version.h"

#include "proto/log.pb-c.h"
#include "proto/protobuf.h"

enum {
    RAISING_ENTRY_MAX_SIZE = 6 /* a tag and a 32-bit varint */
};

struct entry *cluster_version_entry(struct log_position position, uint32_t version)
{
    Wire__Batch batch = WIRE__BATCH__INIT;
    batch.version = version;
    struct entry *entry = entry_create(position, ENTRY_BATCH, wire__batch__get_packed_size(&batch));
    wire__batch__pack(&batch, (uint8_t *)entry->data);
    return entry;
}

uint32_t cluster_version_raised_by(const struct entry *entry)
{
    if (entry->kind != ENTRY_BATCH || entry->size > RAISING_ENTRY_MAX_SIZE)
        return 0;
    Wire__Batch *batch = protobuf_parse(&wire__batch__descriptor, entry_payload(entry));
    uint32_t version = batch != NULL && batch->proposal.len == 0 ? batch->version : 0;
    protobuf_free(batch);
    return version > CLUSTER_VERSION_OLDEST ? version : 0;
}

bool cluster_version_check(const char *name, struct version_support support, uint32_t version,
                           struct error *error)
{
    if (support.max >= version)
        return true;
    if (support.newest >= version)
        return error_set(error, 0,
                         "the cluster is at version %u and cannot go back, but %s has "
                         "--max-cluster-version %u; start it without that",
                         version, name, support.max);
    return error_set(error, 0,
                     "the cluster is at version %u and cannot go back, but %s runs a rankd that "
                     "supports only up to version %u; run a newer rankd there",
                     version, name, support.newest);
}
