/* Compare-and-set with WATCH.
 *
 * No reply says just where a WATCH took its place, so the model cannot always tell whether the EXEC
 * should run. It looks whether it did, and checks that this was allowed. At most one can run in a
 * log entry, since all of them were watching before it. */
#include "cluster-tests/sim/workloads/workloads.h"
#include "node/keyspace/keyspace.h"

struct cell {
    int64_t value; /* 0 while the key is absent */
    uint64_t changed_at;
};

static void request_read(struct operation *operation)
{
    REQUEST(operation, "ZSCORE register value");
}

static void request_watch(struct operation *operation)
{
    REQUEST(operation, "WATCH register; ZSCORE register value");
}

static bool model_read(struct trial *trial)
{
    const struct cell *cell = trial->state;
    reply_number_or_nil(trial, cell->value);
    return false;
}

static void request_swap(struct operation *operation)
{
    REQUEST(operation, "MULTI; ZADD register " TAG " value; EXEC", operation->tag);
}

static bool has_run(const struct trial *trial)
{
    const struct key *key = database_find(&trial->keyspace->databases[0], slice_of("register"));
    double value;
    return key != NULL && zset_score(&key->zset, "value", strlen("value"), &value) &&
           (int64_t)value == trial->operation->tag;
}

static bool model_swap(struct trial *trial)
{
    struct cell *cell = trial->state;
    const struct operation *watch = trial->operation->previous;
    int64_t number = trial->operation->tag - TAG_BASE;
    if (trial->keyspace == NULL)
        return true;
    if (!has_run(trial)) {
        REQUIRE(trial->run, cell->changed_at > watch->floor,
                "#%" PRId64 " was aborted, though nothing had changed since its WATCH", number);
        REPLY(trial, "nil");
        return true;
    }
    model_read(trial);
    REQUIRE(trial->run,
            watch->result != RESULT_DONE ||
                slice_equal(buffer_slice(trial->reply), buffer_slice(&watch->reply)),
            "#%" PRId64 " ran, though the key had changed since its WATCH", number);
    trial->reply->size = 0;
    REPLY(trial, "[%d]", cell->value == 0);
    *cell = (struct cell){trial->operation->tag, trial->position};
    return true;
}

static const struct action reading = {&register_workload, 1, request_read, model_read, 0, NULL};
static const struct action swap = {&register_workload, 0, request_swap, model_swap, 0, NULL};
static const struct action watch = {&register_workload, 3, request_watch, model_read, 0, &swap};

static const struct action *const actions[] = {&reading, &watch, NULL};

const struct workload register_workload = {"register", sizeof(struct cell), actions, NULL};
