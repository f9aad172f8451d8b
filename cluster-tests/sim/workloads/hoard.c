/* Writes that press against the memory limit, each of which builds a pile: a key of its own.
 *
 * The model cannot know which are refused, so it looks for the pile in the real data. If that is
 * there, it must be whole and the reply a success. If not, the reply must be OOM, and the count
 * that scripts and transactions raise before they build must be as it was. */
#include "cluster-tests/sim/workloads/workloads.h"
#include "node/keyspace/keyspace.h"

#define PILE "pile%" PRId64
#define COUNT "HINCRBY hoard count 1"

/* A request's words end at spaces, so Lua's are set apart by other blanks. The removal comes first
 * so that the script goes on over the limit, and only the ceiling stops it. */
#define BUILD                                                                                      \
    "redis.call('del','nothing')redis.call('hincrby','hoard','count',1)"                           \
    "for\ti=1,ARGV[1]\tdo\tredis.call('zadd',KEYS[1],i,('m'):rep(ARGV[2])..i)end\treturn\t1"

enum {
    PILE_SIZE = 24,
    MAX_PADDING = 80, /* some members are too long for a packed set */
};

struct hoard {
    int64_t count;
    int64_t pile_count;
    bool has_seed;
};

static int64_t pile_of(const struct operation *operation)
{
    return operation->tag - TAG_BASE;
}

static bool was_built(struct trial *trial)
{
    if (trial->keyspace == NULL)
        return false;
    char name[32];
    (void)snprintf(name, sizeof name, PILE, pile_of(trial->operation));
    const struct key *pile = database_find(&trial->keyspace->databases[0], slice_of(name));
    REQUIRE(trial->run, pile == NULL || key_count(pile) == PILE_SIZE, "%s is half built", name);
    run_count(trial->run, pile != NULL ? TALLY_FITTED : TALLY_OUT_OF_MEMORY);
    ((struct hoard *)trial->state)->pile_count += pile != NULL;
    if (pile == NULL)
        REPLY(trial, OUT_OF_MEMORY_REPLY);
    return pile != NULL;
}

static void request_read(struct operation *operation)
{
    REQUEST(operation, "HGET hoard count");
}

static bool model_read(struct trial *trial)
{
    const struct hoard *hoard = trial->state;
    reply_number_or_nil(trial, hoard->count);
    return false;
}

static void add_members(struct operation *operation)
{
    int padding = (int)(operation->picks[0] % MAX_PADDING);
    REQUEST(operation, " 0 " TAG, operation->tag);
    for (int i = 1; i < PILE_SIZE; i++)
        REQUEST(operation, " %d m%0*d", i, padding, i);
}

static void request_seed(struct operation *operation)
{
    REQUEST(operation, "MULTI; DEL seed; ZADD seed");
    add_members(operation);
    REQUEST(operation, "; EXEC");
}

static bool model_seed(struct trial *trial)
{
    struct hoard *hoard = trial->state;
    REPLY(trial, "[%d %d]", hoard->has_seed, PILE_SIZE);
    return hoard->has_seed = true;
}

static void request_fill(struct operation *operation)
{
    int64_t pile = pile_of(operation);
    if (operation->picks[1] % 3 == 0) {
        REQUEST(operation, "ZUNIONSTORE " PILE " 2 seed " TAG, pile, operation->tag);
    } else {
        REQUEST(operation, "%s " PILE, operation->picks[1] % 3 == 1 ? "ZADD" : "HSET", pile);
        add_members(operation);
    }
}

static bool model_fill(struct trial *trial)
{
    if (was_built(trial))
        REPLY(trial, "%d", PILE_SIZE);
    return true;
}

static void request_copy(struct operation *operation)
{
    REQUEST(operation, "ONCE " TAG " COPY seed " PILE, operation->tag, pile_of(operation));
}

static bool model_copy(struct trial *trial)
{
    if (was_built(trial))
        REPLY(trial, "1");
    return true;
}

static void request_script(struct operation *operation)
{
    REQUEST(operation, "EVAL " BUILD " 1 " PILE " %d %u " TAG, pile_of(operation), PILE_SIZE,
            operation->picks[0] % (4 * MAX_PADDING), operation->tag);
}

static bool model_script(struct trial *trial)
{
    struct hoard *hoard = trial->state;
    if (was_built(trial)) {
        hoard->count++;
        REPLY(trial, "1");
    }
    return true;
}

static void request_transaction(struct operation *operation)
{
    REQUEST(operation, "MULTI; " COUNT "; COPY seed " PILE "; DEL " TAG "; EXEC",
            pile_of(operation), operation->tag);
}

static bool model_transaction(struct trial *trial)
{
    struct hoard *hoard = trial->state;
    if (was_built(trial))
        REPLY(trial, "[%" PRId64 " 1 0]", ++hoard->count);
    return true;
}

/* Removes what its connection has been answered for since its last removal, refused piles too. The
 * rest stays, so the data creeps up to the limit. */
static void request_removal(struct operation *operation)
{
    operation->picks[0] = 0; /* how many there are */
    REQUEST(operation, "MULTI; DEL " TAG, operation->tag);
    for (const struct operation *each = operation->previous;
         each != NULL && each->action != operation->action; each = each->previous) {
        if (each->result != RESULT_DONE || each->position == 0)
            continue;
        REQUEST(operation, " " PILE, pile_of(each));
        operation->picks[0] += each->reply.data[0] != '-';
    }
    REQUEST(operation, "; EXEC");
}

static bool model_removal(struct trial *trial)
{
    ((struct hoard *)trial->state)->pile_count -= trial->operation->picks[0];
    REPLY(trial, "[%u]", trial->operation->picks[0]);
    return true;
}

/* Removes every pile, so no other removal may be under way or follow. */
static void request_clearing(struct operation *operation)
{
    REQUEST(operation, "DEL " TAG, operation->tag);
    for (int64_t pile = 0; pile < pile_of(operation); pile++)
        REQUEST(operation, " " PILE, pile);
}

static bool model_clearing(struct trial *trial)
{
    struct hoard *hoard = trial->state;
    REPLY(trial, "%" PRId64, hoard->pile_count);
    hoard->pile_count = 0;
    return true;
}

const struct action hoard_seed = {&hoard_workload, 0, request_seed, model_seed, 0, NULL};
const struct action hoard_clearing = {&hoard_workload, 0, request_clearing,
                                      model_clearing,  0, NULL};
static const struct action reading = {&hoard_workload, 2, request_read, model_read, 0, NULL};
const struct action hoard_fill = {&hoard_workload, 3, request_fill, model_fill, 0, NULL};
static const struct action copy = {&hoard_workload, 1, request_copy, model_copy, 0, NULL};
static const struct action script = {&hoard_workload, 2, request_script, model_script, 0, NULL};
static const struct action transaction = {&hoard_workload,   2, request_transaction,
                                          model_transaction, 0, NULL};
static const struct action removal = {&hoard_workload, 3, request_removal, model_removal, 0, NULL};

static const struct action *const actions[] = {&reading,     &hoard_fill, &copy, &script,
                                               &transaction, &removal,    NULL};

const struct workload hoard_workload = {"hoard", sizeof(struct hoard), actions, NULL};
