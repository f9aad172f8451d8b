/* A hash with a counter, and with a value that is long enough to span sectors, segments, packets
 * and now and then the chunks of a snapshot. */
#include "cluster-tests/sim/workloads/workloads.h"

struct profile {
    int64_t counter;
    int64_t length; /* of the text; 0 for a field that is absent */
};

static void request_read(struct operation *operation)
{
    REQUEST(operation, "HMGET profile counter length");
}

static bool model_read(struct trial *trial)
{
    const struct profile *profile = trial->state;
    REPLY(trial, "[");
    reply_number_or_nil(trial, profile->counter);
    REPLY(trial, " ");
    reply_number_or_nil(trial, profile->length);
    REPLY(trial, "]");
    return false;
}

static void request_measure(struct operation *operation)
{
    REQUEST(operation, "HSTRLEN profile text");
}

static bool model_measure(struct trial *trial)
{
    const struct profile *profile = trial->state;
    REPLY(trial, "%" PRId64, profile->length);
    return false;
}

static void request_increment(struct operation *operation)
{
    REQUEST(operation, "HINCRBY profile counter " TAG, operation->tag);
}

static bool model_increment(struct trial *trial)
{
    struct profile *profile = trial->state;
    REPLY(trial, "%" PRId64, profile->counter += trial->operation->tag);
    return true;
}

static size_t padding_of(const struct operation *operation)
{
    unsigned bits = operation->picks[0] % 2048 == 0 ? 20 : 7 + operation->picks[1] % 7;
    return operation->picks[2] % (1U << bits);
}

static void request_set(struct operation *operation)
{
    size_t padding = padding_of(operation);
    REQUEST(operation, "HSET profile length %zu text " TAG, TAG_DIGITS + padding, operation->tag);
    memset(buffer_reserve(&operation->request, padding), '.', padding);
    operation->request.size += padding;
}

static bool model_set(struct trial *trial)
{
    struct profile *profile = trial->state;
    REPLY(trial, profile->length == 0 ? "2" : "0");
    profile->length = TAG_DIGITS + (int64_t)padding_of(trial->operation);
    return true;
}

static void request_delete(struct operation *operation)
{
    REQUEST(operation, "HDEL profile length text " TAG, operation->tag);
}

static bool model_delete(struct trial *trial)
{
    struct profile *profile = trial->state;
    REPLY(trial, profile->length != 0 ? "2" : "0");
    profile->length = 0;
    return true;
}

static const struct action reading = {&hash_workload, 2, request_read, model_read, 0, NULL};
static const struct action measure = {&hash_workload,         1,   request_measure, model_measure,
                                      ACTION_NEEDS_VERSION_2, NULL};
static const struct action increment = {&hash_workload,  2, request_increment,
                                        model_increment, 0, NULL};
const struct action hash_set_long = {&hash_workload, 2, request_set, model_set, 0, NULL};
static const struct action deletion = {&hash_workload, 1, request_delete, model_delete, 0, NULL};

static const struct action *const actions[] = {&reading,       &measure,  &increment,
                                               &hash_set_long, &deletion, NULL};

const struct workload hash_workload = {"hash", sizeof(struct profile), actions, NULL};
