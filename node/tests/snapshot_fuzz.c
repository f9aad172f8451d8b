/* Whatever a snapshot's records hold, loading them fails with a message or gives data that can be
 * saved again. The input is places in valid records, each with a byte to XOR there. Those records
 * come from a walk with changes in between, and hold every kind of item. */
#include <assert.h>

#include "node/keyspace/loader.h"
#include "node/keyspace/pack.h"
#include "node/keyspace/walk.h"
#include "node/keyspace/walker.h"
#include "node/tests/fake_cluster.h"

static void keep_record(void *records, struct slice record)
{
    pack_bytes(records, record);
}

static void run(struct fake_client *client, struct fake_cluster *cluster, const char *commands)
{
    fake_send(client, commands);
    fake_settle(cluster);
}

static enum save_result step(struct fake_cluster *cluster)
{
    struct error error;
    enum save_result result = cluster->machine->save(cluster->machine, 1, &error);
    assert(result == SAVE_GOES_ON || result == SAVE_DONE);
    return result;
}

/* The changes come once the walk is inside the last value, so all else is behind it. */
static struct buffer valid_records(struct fake_cluster *cluster)
{
    struct fake_client *client = fake_connect(cluster);
    run(client, cluster,
        "ZADD one 1 a\nHSET field a 1\nSELECT 2\nZADD doomed 1 a\n"
        "SELECT 3\nHSET hash a 1 b 2 c 01234567890123456789\nZADD small 1 a 1 b 2.5 c -inf d\n"
        "CONFIG SET zset-max-listpack-entries 1\n"
        "SELECT 4\nZADD large 1 a 1 b 3 c 4 d 5 e 6 f\nPEXPIRE large 100000\n");
    struct keyspace *keyspace = node_keyspace(cluster->node);
    keyspace->databases[5].flushed_at = 1; /* as after a flush of many keys */
    struct record_list list = {0};
    cluster->machine->begin_save(cluster->machine, &list, SIZE_MAX);
    const struct walk_state *walk = &keyspace->walker->state;
    while (walk->partial == NULL || walk->partial_database->number != 4 || walk->progress.place < 3)
        step(cluster);
    run(client, cluster,
        "ZADD large 2 f\nZREM large a\nRENAME large moved\nLB.CREATE moved TIES FIRST\n"
        "SELECT 2\nFLUSHDB\nSELECT 0\nDEL one\nPEXPIRE field 100000\nZADD new 1 a\n"
        "SELECT 3\nHSET hash d 4\nHDEL hash a\nZREMRANGEBYRANK small 1 2\n");
    while (step(cluster) == SAVE_GOES_ON)
        continue;
    cluster->machine->end_save(cluster->machine);

    struct buffer records = {0};
    record_list_drain(&list, keep_record, &records);
    record_list_release(&list);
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
    for (size_t i = 0; i + 3 <= size; i += 3) {
        size_t at = (size_t)(data[i] << 8 | data[i + 1]) % (records.size + 1);
        if (at == records.size)
            buffer_append(&records, "", 1);
        records.data[at] = (char)(records.data[at] ^ data[i + 2]);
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
