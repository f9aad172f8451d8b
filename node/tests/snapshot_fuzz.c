/* Whatever a snapshot's records hold, loading them fails with a message or gives data that can be
 * saved again. The input is XORed into the records of a small keyspace, so it starts out valid. */
#include <assert.h>

#include "node/keyspace/loader.h"
#include "node/keyspace/pack.h"
#include "node/keyspace/walker.h"
#include "node/tests/fake_cluster.h"

static void keep_record(void *records, struct slice record)
{
    pack_bytes(records, record);
}

static struct buffer valid_records(struct fake_cluster *cluster)
{
    fake_send(fake_connect(cluster), "ZADD small 1 a 1 b 2.5 c -inf d\n"
                                     "CONFIG SET zset-max-listpack-entries 1\n"
                                     "ZADD large 1 a 1 b 3 c\nPEXPIRE large 100000\n"
                                     "SELECT 3\nHSET hash a 1 b 2\n");
    fake_settle(cluster);
    struct buffer records = {0};
    struct error error;
    bool saved = records_save(node_keyspace(cluster->node), keep_record, &records, &error);
    assert(saved && records.size > 50);
    return records;
}

static bool load(struct keyspace *keyspace, struct slice records, struct error *error)
{
    struct records_loader *loader = records_loader_create(keyspace);
    bool ok = true;
    for (struct unpacker in = unpacker_of(records); ok && in.left > 0 && !in.failed;)
        ok = records_loader_add(loader, unpack_bytes(&in), error);
    ok = ok && records_loader_finish(loader, error);
    records_loader_destroy(loader);
    return ok;
}

/* NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fake_cluster *cluster = fake_cluster_create(1);
    struct buffer records = valid_records(cluster);
    for (size_t i = 0; i < size; i++) {
        if (i == records.size)
            buffer_append(&records, "", 1);
        records.data[i] = (char)(records.data[i] ^ data[i]);
    }
    struct keyspace *keyspace = node_keyspace(cluster->replica);
    struct error error = {0};
    if (load(keyspace, buffer_slice(&records), &error)) {
        bool saved = records_save(keyspace, keep_record, &records, &error);
        assert(saved);
    } else {
        assert(error.text[0] != '\0' && size > 0);
    }
    buffer_release(&records);
    fake_cluster_destroy(cluster);
    return 0;
}
