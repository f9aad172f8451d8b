/* Commands on keys of any type, and on whole databases. */
#include "node/commands/families.h"
#include "node/commands/glob.h"
#include "node/commands/growth.h"
#include "node/commands/scan.h"

static void run_del(struct call *call)
{
    int64_t removed = 0;
    for (size_t at = 1; at < call->argc; at++) {
        struct key *key = database_find(call->database, call->argv[at]);
        if (key != NULL) {
            database_remove(call->database, key);
            removed++;
        }
    }
    reply_integer(call->reply, removed);
}

static void run_exists(struct call *call)
{
    int64_t found = 0;
    for (size_t at = 1; at < call->argc; at++)
        found += database_find(call->database, call->argv[at]) != NULL;
    reply_integer(call->reply, found);
}

static void run_type(struct call *call)
{
    const struct key *key = call_key(call);
    reply_status(call->reply, key != NULL ? key_type_name(key) : "none");
}

static void run_encoding(struct call *call)
{
    const struct key *key = call_key(call);
    if (key != NULL)
        reply_text(call->reply, key_encoding(key));
    else
        reply_null(call->reply);
}

/* SAMPLES is checked and ignored, since every value knows its size. */
static bool parse_usage(struct call *call, struct error *error)
{
    for (size_t at = 3; at < call->argc; at += 2) {
        int64_t samples;
        if (at + 1 == call->argc || !argument_is(call->argv[at], "samples"))
            return refuse_syntax(error);
        if (!parse_integer(call->argv[at + 1], &samples, error))
            return false;
        if (samples < 0)
            return refuse_syntax(error);
    }
    return true;
}

static void run_usage(struct call *call)
{
    const struct key *key = call_key(call);
    if (key != NULL)
        reply_integer(call->reply, (int64_t)key_memory(key));
    else
        reply_null(call->reply);
}

/* ---- RENAME and COPY ---- */

/* Returns false if the name is taken and may not be replaced. */
static bool vacate(struct database *database, struct slice name, bool replace)
{
    struct key *key = database_find(database, name);
    if (key != NULL && replace)
        database_remove(database, key);
    return key == NULL || replace;
}

static void rename_key(struct call *call, bool replace)
{
    struct key *key = call_key(call);
    if (key == NULL) {
        reply_error(call->reply, "ERR no such key");
        return;
    }
    struct slice name = call->argv[2];
    bool moves = !slice_equal(call->argv[1], name) && vacate(call->database, name, replace);
    if (moves)
        database_rename(call->database, key, name);
    if (replace)
        run_ok(call);
    else
        reply_integer(call->reply, moves);
}

static void run_rename(struct call *call)
{
    rename_key(call, true);
}

static void run_renamenx(struct call *call)
{
    rename_key(call, false);
}

struct OPTIONS_LAYOUT copy_options {
    bool replace;
    bool has_database;
    unsigned database;
};
OPTIONS_FIT(struct copy_options);

static bool parse_copy(struct call *call, struct error *error)
{
    struct copy_options *options = (void *)&call->options;
    *options = (struct copy_options){0};
    for (size_t at = 3; at < call->argc; at++) {
        if (argument_is(call->argv[at], "replace")) {
            options->replace = true;
        } else if (at + 1 < call->argc && argument_is(call->argv[at], "db")) {
            unsigned database = 0;
            if (!parse_database(call->argv[++at], &database, error))
                return false;
            options->has_database = true;
            options->database = database;
        } else {
            return refuse_syntax(error);
        }
    }
    return true;
}

static void run_copy(struct call *call)
{
    const struct copy_options *options = (const void *)&call->options;
    struct database *source = call->database;
    struct database *target =
        options->has_database ? &source->keyspace->databases[options->database] : source;
    struct slice name = call->argv[2];
    const struct key *key = call_key(call);
    const struct key *old = database_find(target, name);

    if (target == source && slice_equal(call->argv[1], name)) {
        reply_error(call->reply, "ERR source and destination objects are the same");
    } else if (key != NULL && !database_has_room_for_deadline(target) &&
               database_deadline(source, key) != NO_DEADLINE) {
        reply_error(call->reply, "ERR the destination database has too many keys with an expiry");
    } else if (key == NULL || (old != NULL && !options->replace)) {
        reply_integer(call->reply, 0);
    } else if (growth_admit_value(call, growth_of_copy(key), old)) {
        vacate(target, name, true);
        database_copy(source, key, target, name);
        reply_integer(call->reply, 1);
    }
}

/* ---- Whole databases ---- */

struct listing {
    struct reply *reply;
    struct slice pattern;
    size_t count;
};

static void list_key(void *argument, const struct key *key)
{
    struct listing *listing = argument;
    if (reply_is_wanted(listing->reply) && glob_matches(listing->pattern, key_name(key))) {
        reply_bulk(listing->reply, key_name(key));
        listing->count++;
    }
}

static bool parse_keys(struct call *call, struct error *error)
{
    return glob_check(call->argv[1], error);
}

static void run_keys(struct call *call)
{
    if (!reply_is_wanted(call->reply))
        return;
    struct listing listing = {call->reply, call->argv[1], 0};
    size_t mark = resp_begin_array(call->reply->out);
    database_scan(call->database, 0, SIZE_MAX, list_key, &listing);
    resp_end_array(call->reply->out, mark, listing.count);
}

static void scan_key(void *argument, const struct key *key)
{
    struct scan *scan = argument;
    if ((!scan->has_type || argument_is(scan->type, key_type_name(key))) &&
        scan_matches(scan, key_name(key)))
        scan_add(scan, key_name(key));
}

static void run_scan(struct call *call)
{
    struct scan scan;
    if (scan_begin(&scan, call, SCAN_TYPE))
        scan_end(&scan, database_scan(call->database, scan.cursor, scan.count, scan_key, &scan));
}

static void run_dbsize(struct call *call)
{
    reply_integer(call->reply, (int64_t)database_size(call->database));
}

/* Either word means the same: the keys go at once, and their memory soon after. */
static bool parse_flush(struct call *call, struct error *error)
{
    return call->argc == 1 ||
           (call->argc == 2 &&
            (argument_is(call->argv[1], "sync") || argument_is(call->argv[1], "async"))) ||
           refuse_syntax(error);
}

static void run_flushdb(struct call *call)
{
    database_flush(call->database);
    run_ok(call);
}

static void run_flushall(struct call *call)
{
    for (size_t i = 0; i < DATABASE_COUNT; i++)
        database_flush(&call->database->keyspace->databases[i]);
    run_ok(call);
}

const struct command key_commands[] = {
    {
        .name = "del",
        .arity = -2,
        .flags = COMMAND_WRITE,
        .code = KEY_CODES + 0,
        .keys = {1, -1, 1, 0},
        .summary = "Delete keys.",
        .run = run_del,
    },
    {
        .name = "unlink",
        .arity = -2,
        .flags = COMMAND_WRITE,
        .code = KEY_CODES + 1,
        .keys = {1, -1, 1, 0},
        .summary = "Delete keys, as DEL does.",
        .run = run_del,
    },
    {
        .name = "exists",
        .arity = -2,
        .flags = COMMAND_READ,
        .keys = {1, -1, 1, 0},
        .summary = "Count how many of the keys exist.",
        .run = run_exists,
    },
    {
        .name = "type",
        .arity = 2,
        .flags = COMMAND_READ,
        .keys = {1, 1, 1, 0},
        .summary = "Get the type of a key's value.",
        .run = run_type,
    },
    {
        .name = "object",
        .arity = -2,
        .flags = COMMAND_CONTAINER,
        .summary = "Inspect a key's value.",
    },
    {
        .name = "object|encoding",
        .arity = 3,
        .flags = COMMAND_READ,
        .keys = {2, 2, 1, 0},
        .summary = "Get the form in which this node holds a key's value.",
        .run = run_encoding,
    },
    {
        .name = "memory",
        .arity = -2,
        .flags = COMMAND_CONTAINER,
        .summary = "Inspect the use of memory.",
    },
    {
        .name = "memory|usage",
        .arity = -3,
        .flags = COMMAND_READ,
        .keys = {2, 2, 1, 0},
        .summary = "Get the bytes that a key and its value take on this node.",
        .parse = parse_usage,
        .run = run_usage,
    },
    {
        .name = "rename",
        .arity = 3,
        .flags = COMMAND_WRITE,
        .code = KEY_CODES + 2,
        .keys = {1, 2, 1, 0},
        .summary = "Rename a key, replacing any that has the new name.",
        .run = run_rename,
    },
    {
        .name = "renamenx",
        .arity = 3,
        .flags = COMMAND_WRITE,
        .code = KEY_CODES + 3,
        .keys = {1, 2, 1, 0},
        .summary = "Rename a key, unless the new name is taken.",
        .run = run_renamenx,
    },
    {
        .name = "copy",
        .arity = -3,
        .flags = COMMAND_WRITE | COMMAND_GROWS,
        .code = KEY_CODES + 4,
        .keys = {1, 2, 1, 0},
        .summary = "Copy a key's value and expiry to another key.",
        .parse = parse_copy,
        .run = run_copy,
    },
    {
        .name = "keys",
        .arity = 2,
        .flags = COMMAND_READ,
        .summary = "List the keys that match a pattern.",
        .parse = parse_keys,
        .run = run_keys,
    },
    {
        .name = "scan",
        .arity = -2,
        .flags = COMMAND_READ,
        .summary = "List the keys a page at a time.",
        .parse = scan_parse,
        .run = run_scan,
    },
    {
        .name = "dbsize",
        .arity = 1,
        .flags = COMMAND_READ,
        .summary = "Count the keys of the database.",
        .run = run_dbsize,
    },
    {
        .name = "flushdb",
        .arity = -1,
        .flags = COMMAND_WRITE,
        .code = KEY_CODES + 5,
        .summary = "Delete every key of the database.",
        .parse = parse_flush,
        .run = run_flushdb,
    },
    {
        .name = "flushall",
        .arity = -1,
        .flags = COMMAND_WRITE,
        .code = KEY_CODES + 6,
        .summary = "Delete every key of every database.",
        .parse = parse_flush,
        .run = run_flushall,
    },
    {0},
};
