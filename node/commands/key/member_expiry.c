/* ZEXPIRE and its kin, which take their arguments and reply as Redis's HEXPIRE family does. Only a
 * struct member_type knows the type of the value. */
#include <sys/param.h>

#include "node/commands/key/expiry.h"
#include "node/keyspace/rows.h"
#include "node/keyspace/sorted_set.h"

#define LATEST_DEADLINE ((INT64_C(1) << 46) - 1) /* as in Redis */

/* The reply for each member. */
enum {
    NO_SUCH_MEMBER = -2,
    HAS_NO_DEADLINE = -1,
    CONDITION_FAILED = 0,
    CHANGED = 1,
    REMOVED = 2,
};

struct member_type {
    const char *keyword; /* that the list of them starts with */
    const char *plural;

    /* The error for a key whose members can have no deadlines, or NULL. */
    const char *(*refusal)(const struct key *key);

    /* Returns false if the member is absent. */
    bool (*find_deadline)(const struct database *database, const struct key *key,
                          struct slice member, int64_t *deadline);

    /* These may free the key. They return its successor, or NULL if it has gone. */
    struct key *(*set_deadline)(struct database *database, struct key *key, struct slice member,
                                int64_t deadline);
    struct key *(*remove)(struct database *database, struct key *key, struct slice member);
};

/* ---- Sorted sets ---- */

static const char *refuse_window(const struct key *key)
{
    return key_extras(key)->window_ms != 0
               ? "ERR members of a board with WINDOW leave with the window, and take no deadline"
               : NULL;
}

static bool find_row_deadline(const struct database *database, const struct key *key,
                              struct slice member, int64_t *deadline)
{
    double score;
    if (!zset_score(&key->zset, member.data, member.size, &score))
        return false;
    *deadline = key_has_parts(key) ? row_deadline(database, key, member) : NO_DEADLINE;
    return true;
}

static struct key *remove_row(struct database *database, struct key *key, struct slice member)
{
    sorted_set_remove(database, key, member);
    if (key_count(key) > 0 || key_board(key).created)
        return key;
    database_remove(database, key);
    return NULL;
}

static const struct member_type *member_type_of(const struct call *call)
{
    static const struct member_type rows = {
        "MEMBERS", "members", refuse_window, find_row_deadline, row_set_deadline, remove_row,
    };
    assert(call->command->keys.type == &sorted_set_type);
    return &rows;
}

/* ---- Arguments ---- */

/* MEMBERS n member..., from argv[at] on. */
static bool parse_list(struct call *call, size_t at, struct error *error)
{
    const struct member_type *type = member_type_of(call);
    struct expire_options *options = (void *)&call->options;
    int64_t count;
    if (at + 1 >= call->argc || !resp_parse_integer(call->argv[at + 1], &count) || count < 1)
        return error_set(error, 0, "ERR Number of %s must be a positive integer", type->plural);
    if ((uint64_t)count > call->argc - at - 2)
        return error_set(error, 0, "ERR Number of %s must match the number of arguments",
                         type->plural);
    options->first = at + 2;
    options->end = options->first + (size_t)count;
    return true;
}

static bool refuse_missing_list(const struct call *call, struct error *error)
{
    return error_set(error, 0, "ERR Mandatory argument %s is missing or not at the right position",
                     member_type_of(call)->keyword);
}

/* ZTTL key MEMBERS n member... */
static bool parse_members(struct call *call, struct error *error)
{
    const struct member_type *type = member_type_of(call);
    const struct expire_options *options = (const void *)&call->options;
    if (!argument_is(call->argv[2], type->keyword))
        return refuse_missing_list(call, error);
    return parse_list(call, 2, error) &&
           (options->end == call->argc ||
            error_set(error, 0, "ERR Number of %s must match the number of arguments",
                      type->plural));
}

/* ZEXPIRE key time [NX|XX|GT|LT] MEMBERS n member..., where the condition may also come last. */
static bool parse_expire(struct call *call, struct error *error)
{
    struct expire_options *options = (void *)&call->options;
    *options = (struct expire_options){0};
    if (!expiry_parse_time(call, &options->ms, error))
        return false;
    if (options->ms < 0)
        return error_set(error, 0, "ERR invalid expire time, must be >= 0");
    for (size_t at = 3; at < call->argc; at++) {
        struct slice word = call->argv[at];
        unsigned condition = expiry_condition(word);
        if (options->end == 0 && argument_is(word, member_type_of(call)->keyword)) {
            if (!parse_list(call, at, error))
                return false;
            at = options->end - 1;
        } else if (condition == 0) {
            return error_set(error, 0, "ERR unknown argument: %.*s", quoted_size(word), word.data);
        } else if ((options->conditions |= condition) != condition) {
            return error_set(error, 0, "ERR Multiple condition flags specified");
        }
    }
    return options->end != 0 || refuse_missing_list(call, error);
}

/* ---- Handlers ---- */

static bool find_deadline(const struct call *call, const struct key *key, size_t at,
                          int64_t *deadline)
{
    keyspace_spend_on(call->database->keyspace, 1, call->argv[at].size);
    return key != NULL &&
           member_type_of(call)->find_deadline(call->database, key, call->argv[at], deadline);
}

static void run_expire(struct call *call)
{
    const struct member_type *type = member_type_of(call);
    const struct expire_options *options = (const void *)&call->options;
    struct key *key = call_key(call);
    int64_t deadline;
    if (!expiry_find_deadline(call, LATEST_DEADLINE, &deadline))
        return;
    if (key != NULL && type->refusal(key) != NULL) {
        reply_error(call->reply, type->refusal(key));
        return;
    }
    reply_array(call->reply, options->end - options->first);
    for (size_t at = options->first; at < options->end; at++) {
        int64_t old;
        if (!find_deadline(call, key, at, &old)) {
            reply_integer(call->reply, NO_SUCH_MEMBER);
        } else if (!expiry_conditions_hold(options->conditions, old, deadline)) {
            reply_integer(call->reply, CONDITION_FAILED);
        } else if (deadline <= call->database->keyspace->time_ms) {
            key = type->remove(call->database, key, call->argv[at]);
            reply_integer(call->reply, REMOVED);
        } else {
            key = type->set_deadline(call->database, key, call->argv[at], deadline);
            reply_integer(call->reply, CHANGED);
        }
    }
}

static void run_persist(struct call *call)
{
    const struct member_type *type = member_type_of(call);
    const struct expire_options *options = (const void *)&call->options;
    struct key *key = call_key(call);
    reply_array(call->reply, options->end - options->first);
    for (size_t at = options->first; at < options->end; at++) {
        int64_t old;
        if (!find_deadline(call, key, at, &old)) {
            reply_integer(call->reply, NO_SUCH_MEMBER);
        } else if (old == NO_DEADLINE) {
            reply_integer(call->reply, HAS_NO_DEADLINE);
        } else {
            key = type->set_deadline(call->database, key, call->argv[at], NO_DEADLINE);
            reply_integer(call->reply, CHANGED);
        }
    }
}

/* Rounded up. It is 0 for a member that has expired by this node's clock, but not by the log's. */
static void run_time_left(struct call *call)
{
    const struct expire_options *options = (const void *)&call->options;
    const struct key *key = call_key(call);
    int64_t now_ms = call_time_ms(call), unit = expiry_unit_ms(call);
    reply_array(call->reply, options->end - options->first);
    for (size_t at = options->first; at < options->end; at++) {
        int64_t deadline;
        if (!find_deadline(call, key, at, &deadline))
            reply_integer(call->reply, NO_SUCH_MEMBER);
        else if (deadline == NO_DEADLINE)
            reply_integer(call->reply, HAS_NO_DEADLINE);
        else
            reply_integer(call->reply, (MAX(deadline - now_ms, 0) + unit - 1) / unit);
    }
}

const struct command member_expiry_commands[] = {
    {
        .name = "zexpire",
        .arity = -6,
        .flags = COMMAND_WRITE | COMMAND_GROWS | COMMAND_SCRIPT,
        .code = MEMBER_EXPIRY_CODES + 0,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .variant = IN_SECONDS,
        .summary = "Make members expire after a number of seconds.",
        .parse = parse_expire,
        .run = run_expire,
    },
    {
        .name = "zpexpire",
        .arity = -6,
        .flags = COMMAND_WRITE | COMMAND_GROWS | COMMAND_SCRIPT,
        .code = MEMBER_EXPIRY_CODES + 1,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Make members expire after a number of milliseconds.",
        .parse = parse_expire,
        .run = run_expire,
    },
    {
        .name = "zexpireat",
        .arity = -6,
        .flags = COMMAND_WRITE | COMMAND_GROWS | COMMAND_SCRIPT,
        .code = MEMBER_EXPIRY_CODES + 2,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .variant = IN_SECONDS | UNIX_TIME,
        .summary = "Make members expire at a Unix time in seconds.",
        .parse = parse_expire,
        .run = run_expire,
    },
    {
        .name = "zpexpireat",
        .arity = -6,
        .flags = COMMAND_WRITE | COMMAND_GROWS | COMMAND_SCRIPT,
        .code = MEMBER_EXPIRY_CODES + 3,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .variant = UNIX_TIME,
        .summary = "Make members expire at a Unix time in milliseconds.",
        .parse = parse_expire,
        .run = run_expire,
    },
    {
        .name = "zpersist",
        .arity = -5,
        .flags = COMMAND_WRITE | COMMAND_SCRIPT,
        .code = MEMBER_EXPIRY_CODES + 4,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Remove members' expiry.",
        .parse = parse_members,
        .run = run_persist,
    },
    {
        .name = "zttl",
        .arity = -5,
        .flags = COMMAND_READ | COMMAND_NEEDS_TIME | COMMAND_SCRIPT,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .variant = IN_SECONDS,
        .summary = "Get the seconds until members expire.",
        .parse = parse_members,
        .run = run_time_left,
    },
    {
        .name = "zpttl",
        .arity = -5,
        .flags = COMMAND_READ | COMMAND_NEEDS_TIME | COMMAND_SCRIPT,
        .since = 2,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Get the milliseconds until members expire.",
        .parse = parse_members,
        .run = run_time_left,
    },
    {0},
};
