/* A balance that is added to through ONCE and by a script.
 *
 * A few tokens are used over and over, through any node, so most calls are repeats. A repeat cannot
 * carry a tag of its own, so a harmless write in the same transaction does. The script also stores
 * things that the model cannot know, and that the nodes' digests must agree on. */
#include "cluster-tests/sim/workloads/workloads.h"
#include "node/scripting/store.h"

/* A request's words end at spaces, so Lua's are set apart by other blanks. */
#define DEPOSIT                                                                                    \
    "local\tseen={[{}]=1,[{}]=2,[type]=3}\t"                                                       \
    "redis.call('hset','noise',math.random(9),tostring(next(seen)):rep(9)..redis.call('time')[2])" \
    "redis.call('hset','noise','first',redis.call('hkeys','noise')[1])"                            \
    "return\tredis.call('hincrby','wallet','balance',ARGV[1])"
#define BALANCE "return\tredis.call('hget','wallet','balance')"
#define MARK "HDEL wallet " TAG

enum {
    TOKEN_COUNT = 8,
    MS_PER_SECOND = 1000,
};

struct wallet {
    int64_t balance;
    bool knows_script;
    struct token {
        int64_t reply;
        int64_t kept_until_ms;
    } tokens[TOKEN_COUNT];
};

static void expire(void *state, int64_t time_ms)
{
    struct wallet *wallet = state;
    for (struct token *token = wallet->tokens; token < wallet->tokens + TOKEN_COUNT; token++) {
        if (token->kept_until_ms <= time_ms)
            token->kept_until_ms = 0;
    }
}

static void request_read(struct operation *operation)
{
    REQUEST(operation, "EVAL_RO " BALANCE " 0");
}

static bool model_read(struct trial *trial)
{
    const struct wallet *wallet = trial->state;
    reply_number_or_nil(trial, wallet->balance);
    return false;
}

static unsigned token_of(const struct operation *operation)
{
    return operation->picks[0] % TOKEN_COUNT;
}

/* Odd tokens go with the script. */
static void request_once(struct operation *operation)
{
    unsigned token = token_of(operation);
    REQUEST(operation, "MULTI; ONCE token%u %s %u; " MARK "; EXEC", token,
            token % 2 != 0 ? "EVAL " DEPOSIT " 0" : "HINCRBY wallet balance", token + 1,
            operation->tag);
}

static bool model_once(struct trial *trial)
{
    struct wallet *wallet = trial->state;
    unsigned number = token_of(trial->operation);
    struct token *token = &wallet->tokens[number];
    if (trial->time_ms >= token->kept_until_ms) {
        int64_t end_ms = trial->time_ms + once_retention_ms(trial->operation->node);
        token->kept_until_ms = (end_ms + MS_PER_SECOND - 1) / MS_PER_SECOND * MS_PER_SECOND;
        token->reply = wallet->balance += number + 1;
        wallet->knows_script |= number % 2 != 0;
    }
    REPLY(trial, "[%" PRId64 " 0]", token->reply);
    return true;
}

static void request_eval(struct operation *operation)
{
    REQUEST(operation, "EVAL " DEPOSIT " 0 " TAG, operation->tag);
}

static bool model_eval(struct trial *trial)
{
    struct wallet *wallet = trial->state;
    wallet->knows_script = true;
    REPLY(trial, "%" PRId64, wallet->balance += trial->operation->tag);
    return true;
}

static void request_evalsha(struct operation *operation)
{
    struct script_name name = script_name_of(slice_of(DEPOSIT));
    REQUEST(operation, "EVALSHA %.*s 0 " TAG, SCRIPT_NAME_SIZE, name.digits, operation->tag);
}

static bool model_evalsha(struct trial *trial)
{
    const struct wallet *wallet = trial->state;
    if (wallet->knows_script)
        return model_eval(trial);
    REPLY(trial, "-NOSCRIPT No matching script. Please use EVAL.");
    return true;
}

static void request_flush(struct operation *operation)
{
    REQUEST(operation, "MULTI; SCRIPT FLUSH; " MARK "; EXEC", operation->tag);
}

static bool model_flush(struct trial *trial)
{
    struct wallet *wallet = trial->state;
    wallet->knows_script = false;
    REPLY(trial, "[OK 0]");
    return true;
}

static const struct action reading = {&wallet_workload, 2, request_read, model_read, 0, NULL};
static const struct action once = {&wallet_workload, 3, request_once, model_once, 0, NULL};
static const struct action eval = {&wallet_workload, 1, request_eval, model_eval, 0, NULL};
static const struct action evalsha = {&wallet_workload, 2, request_evalsha, model_evalsha, 0, NULL};
static const struct action flush = {&wallet_workload, 1, request_flush, model_flush, 0, NULL};

static const struct action *const actions[] = {&reading, &once, &eval, &evalsha, &flush, NULL};

const struct workload wallet_workload = {"wallet", sizeof(struct wallet), actions, expire};
