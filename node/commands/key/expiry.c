/* The EXPIRE and TTL families. A relative time goes into the log as the client gave it, and every
 * replica adds it to the same log time. */
#include "node/commands/command.h"

enum unit {
    MILLISECONDS = 1,
    SECONDS = 1000,
};

enum condition {
    IF_NONE = 1 << 0,    /* NX */
    IF_ANY = 1 << 1,     /* XX */
    IF_LATER = 1 << 2,   /* GT */
    IF_EARLIER = 1 << 3, /* LT */
};

struct OPTIONS_LAYOUT expire_options {
    int64_t ms;
    unsigned conditions;
};
OPTIONS_FIT(struct expire_options);

static bool refuse_time(const struct call *call, struct error *error)
{
    return error_set(error, 0, "ERR invalid expire time in '%s' command", call->command->name);
}

static bool parse_conditions(const struct call *call, unsigned *conditions, struct error *error)
{
    for (size_t at = 3; at < call->argc; at++) {
        struct slice word = call->argv[at];
        if (argument_is(word, "nx"))
            *conditions |= IF_NONE;
        else if (argument_is(word, "xx"))
            *conditions |= IF_ANY;
        else if (argument_is(word, "gt"))
            *conditions |= IF_LATER;
        else if (argument_is(word, "lt"))
            *conditions |= IF_EARLIER;
        else
            return error_set(error, 0, "ERR Unsupported option %.*s", quoted_size(word), word.data);
    }
    if ((*conditions & IF_NONE) != 0 && *conditions != IF_NONE)
        return error_set(error, 0,
                         "ERR NX and XX, GT or LT options at the same time are not compatible");
    if ((*conditions & IF_LATER) != 0 && (*conditions & IF_EARLIER) != 0)
        return error_set(error, 0, "ERR GT and LT options at the same time are not compatible");
    return true;
}

static bool parse_expire(struct call *call, enum unit unit, struct error *error)
{
    unsigned conditions = 0;
    int64_t time;
    if (!parse_conditions(call, &conditions, error) || !parse_integer(call->argv[2], &time, error))
        return false;
    if (__builtin_mul_overflow(time, (int64_t)unit, &time))
        return refuse_time(call, error);
    struct expire_options *options = (void *)&call->options;
    *options = (struct expire_options){time, conditions};
    return true;
}

static bool parse_seconds(struct call *call, struct error *error)
{
    return parse_expire(call, SECONDS, error);
}

static bool parse_milliseconds(struct call *call, struct error *error)
{
    return parse_expire(call, MILLISECONDS, error);
}

/* Having no deadline counts as having the latest of all. */
static bool conditions_hold(unsigned conditions, int64_t old, int64_t deadline)
{
    unsigned true_ones = IF_NONE | IF_EARLIER;
    if (old != NO_DEADLINE)
        true_ones = IF_ANY | (deadline > old ? IF_LATER : 0) | (deadline < old ? IF_EARLIER : 0);
    return (conditions & ~true_ones) == 0;
}

static void expire_at(struct call *call, int64_t deadline)
{
    const struct expire_options *options = (const void *)&call->options;
    struct database *database = call->database;
    struct key *key = call_key(call);
    if (key == NULL ||
        (options->conditions != 0 &&
         !conditions_hold(options->conditions, database_deadline(database, key), deadline))) {
        reply_integer(call->reply, 0);
    } else if (deadline <= database->keyspace->time_ms) {
        database_remove(database, key);
        reply_integer(call->reply, 1);
    } else if (database_has_room_for_deadline(database) ||
               database_deadline(database, key) != NO_DEADLINE) {
        database_set_deadline(database, key, deadline);
        reply_integer(call->reply, 1);
    } else {
        reply_error(call->reply, "ERR this database has too many keys with an expiry");
    }
}

static void run_expire_at(struct call *call)
{
    const struct expire_options *options = (const void *)&call->options;
    expire_at(call, options->ms);
}

/* Returns false if it is out of range. */
static bool deadline_from_now(const struct call *call, int64_t *deadline)
{
    const struct expire_options *options = (const void *)&call->options;
    return !__builtin_add_overflow(call->database->keyspace->time_ms, options->ms, deadline);
}

static void run_expire_after(struct call *call)
{
    int64_t deadline;
    if (!deadline_from_now(call, &deadline)) {
        struct error error;
        refuse_time(call, &error);
        reply_error(call->reply, error.text);
        return;
    }
    expire_at(call, deadline);
}

static size_t hint_deadline(const struct call *call, int64_t deadline, struct zset_hint *hints)
{
    hints[0] = database_deadline_hint(call->database, call->argv[1], deadline);
    return 1;
}

static size_t hint_expire_at(const struct call *call, struct zset_hint *hints)
{
    const struct expire_options *options = (const void *)&call->options;
    return hint_deadline(call, options->ms, hints);
}

static size_t hint_expire_after(const struct call *call, struct zset_hint *hints)
{
    int64_t deadline;
    return deadline_from_now(call, &deadline) ? hint_deadline(call, deadline, hints) : 0;
}

static size_t hint_lookup(const struct call *call, struct zset_hint *hints)
{
    return hint_deadline(call, NO_DEADLINE, hints);
}

static void run_persist(struct call *call)
{
    struct key *key = call_key(call);
    bool expires = key != NULL && database_deadline(call->database, key) != NO_DEADLINE;
    if (expires)
        database_set_deadline(call->database, key, NO_DEADLINE);
    reply_integer(call->reply, expires);
}

/* Replies with the time from `origin_ms` to the deadline, to the nearest unit. */
static void reply_deadline(struct call *call, int64_t origin_ms, enum unit unit)
{
    const struct key *key = call_key(call);
    int64_t deadline = key != NULL ? database_deadline(call->database, key) : NO_DEADLINE;
    if (deadline == NO_DEADLINE)
        reply_integer(call->reply, key != NULL ? -1 : -2);
    else if (deadline < origin_ms) /* by this node's clock, but not yet by the log's */
        reply_integer(call->reply, 0);
    else
        reply_integer(call->reply, (int64_t)(((uint64_t)(deadline - origin_ms) + unit / 2) / unit));
}

static void run_ttl(struct call *call)
{
    reply_deadline(call, call_time_ms(call), SECONDS);
}

static void run_pttl(struct call *call)
{
    reply_deadline(call, call_time_ms(call), MILLISECONDS);
}

static void run_expiretime(struct call *call)
{
    reply_deadline(call, 0, SECONDS);
}

static void run_pexpiretime(struct call *call)
{
    reply_deadline(call, 0, MILLISECONDS);
}

const struct command expiry_commands[] = {
    {
        .name = "expire",
        .arity = -3,
        .flags = COMMAND_WRITE | COMMAND_SCRIPT,
        .code = EXPIRY_CODES + 0,
        .keys = ONE_KEY(NULL),
        .summary = "Make a key expire after a number of seconds.",
        .parse = parse_seconds,
        .hint = hint_expire_after,
        .run = run_expire_after,
    },
    {
        .name = "pexpire",
        .arity = -3,
        .flags = COMMAND_WRITE | COMMAND_SCRIPT,
        .code = EXPIRY_CODES + 1,
        .keys = ONE_KEY(NULL),
        .summary = "Make a key expire after a number of milliseconds.",
        .parse = parse_milliseconds,
        .hint = hint_expire_after,
        .run = run_expire_after,
    },
    {
        .name = "expireat",
        .arity = -3,
        .flags = COMMAND_WRITE | COMMAND_SCRIPT,
        .code = EXPIRY_CODES + 2,
        .keys = ONE_KEY(NULL),
        .summary = "Make a key expire at a Unix time in seconds.",
        .parse = parse_seconds,
        .hint = hint_expire_at,
        .run = run_expire_at,
    },
    {
        .name = "pexpireat",
        .arity = -3,
        .flags = COMMAND_WRITE | COMMAND_SCRIPT,
        .code = EXPIRY_CODES + 3,
        .keys = ONE_KEY(NULL),
        .summary = "Make a key expire at a Unix time in milliseconds.",
        .parse = parse_milliseconds,
        .hint = hint_expire_at,
        .run = run_expire_at,
    },
    {
        .name = "persist",
        .arity = 2,
        .flags = COMMAND_WRITE | COMMAND_SCRIPT,
        .code = EXPIRY_CODES + 4,
        .keys = ONE_KEY(NULL),
        .summary = "Remove a key's expiry.",
        .hint = hint_lookup,
        .run = run_persist,
    },
    {
        .name = "ttl",
        .arity = 2,
        .flags = COMMAND_READ | COMMAND_NEEDS_TIME | COMMAND_SCRIPT,
        .keys = ONE_KEY(NULL),
        .summary = "Get the seconds until a key expires.",
        .hint = hint_lookup,
        .run = run_ttl,
    },
    {
        .name = "pttl",
        .arity = 2,
        .flags = COMMAND_READ | COMMAND_NEEDS_TIME | COMMAND_SCRIPT,
        .keys = ONE_KEY(NULL),
        .summary = "Get the milliseconds until a key expires.",
        .hint = hint_lookup,
        .run = run_pttl,
    },
    {
        .name = "expiretime",
        .arity = 2,
        .flags = COMMAND_READ | COMMAND_SCRIPT,
        .keys = ONE_KEY(NULL),
        .summary = "Get the Unix time in seconds at which a key expires.",
        .hint = hint_lookup,
        .run = run_expiretime,
    },
    {
        .name = "pexpiretime",
        .arity = 2,
        .flags = COMMAND_READ | COMMAND_SCRIPT,
        .keys = ONE_KEY(NULL),
        .summary = "Get the Unix time in milliseconds at which a key expires.",
        .hint = hint_lookup,
        .run = run_pexpiretime,
    },
    {0},
};
