/* Commands on hashes. */
#include "node/commands/families.h"
#include "node/commands/scan.h"
#include "node/keyspace/hash.h"

/* Finds the call's key, or NULL if it is absent. If it holds another type, replies with the error
 * and returns false. */
static bool call_hash_key(struct call *call, struct key **key)
{
    *key = call_key(call);
    if (*key == NULL || key_type(*key) == KEY_HASH)
        return true;
    reply_error(call->reply, WRONG_TYPE);
    return false;
}

/* The same for a write that is sure to set a field if the key is new. NULL after an error. */
static struct key *call_hash_key_or_new(struct call *call)
{
    struct key *key;
    if (!call_hash_key(call, &key))
        return NULL;
    return key != NULL ? key : database_add(call->database, call->argv[1], KEY_HASH);
}

/* The same for reading, where an absent key is an empty hash. NULL after an error. */
static const struct fields *call_fields(struct call *call)
{
    static const struct fields empty;
    struct key *key;
    if (!call_hash_key(call, &key))
        return NULL;
    return key != NULL ? &key->fields : &empty;
}

/* ---- Writes ---- */

static bool parse_pairs(struct call *call, struct error *error)
{
    return call->argc % 2 == 0 || refuse_count(call->command, error);
}

/* Returns how many fields are new, or -1 after an error. */
static int64_t set_pairs(struct call *call)
{
    struct key *key = call_hash_key_or_new(call);
    if (key == NULL)
        return -1;
    int64_t added = 0;
    for (size_t at = 2; at < call->argc; at += 2)
        added += hash_set(call->database, key, call->argv[at], call->argv[at + 1]);
    return added;
}

static void run_hset(struct call *call)
{
    int64_t added = set_pairs(call);
    if (added >= 0)
        reply_integer(call->reply, added);
}

static void run_hmset(struct call *call)
{
    if (set_pairs(call) >= 0)
        run_ok(call);
}

static void run_hsetnx(struct call *call)
{
    struct key *key = call_hash_key_or_new(call);
    if (key == NULL)
        return;
    bool is_new = !fields_find(&key->fields, call->argv[2]).found;
    if (is_new)
        hash_set(call->database, key, call->argv[2], call->argv[3]);
    reply_integer(call->reply, is_new);
}

struct OPTIONS_LAYOUT increment_options {
    int64_t increment;
};
OPTIONS_FIT(struct increment_options);

static bool parse_hincrby(struct call *call, struct error *error)
{
    struct increment_options *options = (void *)&call->options;
    int64_t increment;
    if (!parse_integer(call->argv[3], &increment, error))
        return false;
    options->increment = increment;
    return true;
}

static void run_hincrby(struct call *call)
{
    const struct increment_options *options = (const void *)&call->options;
    struct key *key = call_hash_key_or_new(call);
    if (key == NULL)
        return;
    struct field_place place = fields_find(&key->fields, call->argv[2]);
    int64_t value = 0;
    if (place.found && !resp_parse_integer(place.value, &value)) {
        reply_error(call->reply, "ERR hash value is not an integer");
    } else if (__builtin_add_overflow(value, options->increment, &value)) {
        reply_error(call->reply, "ERR increment or decrement would overflow");
    } else {
        char digits[RESP_NUMBER_ROOM];
        struct slice text = {digits, resp_print_integer(digits, value)};
        hash_set(call->database, key, call->argv[2], text);
        reply_integer(call->reply, value);
    }
}

static void run_hdel(struct call *call)
{
    struct key *key;
    if (!call_hash_key(call, &key))
        return;
    int64_t removed = 0;
    if (key != NULL) {
        for (size_t at = 2; at < call->argc; at++)
            removed += hash_remove(call->database, key, call->argv[at]);
        hash_drop_if_empty(call->database, key);
    }
    reply_integer(call->reply, removed);
}

/* ---- Reads ---- */

static void reply_value(struct reply *reply, const struct fields *fields, struct slice name)
{
    struct field_place place = fields_find(fields, name);
    if (place.found)
        reply_bulk(reply, place.value);
    else
        reply_null(reply);
}

static void run_hget(struct call *call)
{
    const struct fields *fields = call_fields(call);
    if (fields != NULL)
        reply_value(call->reply, fields, call->argv[2]);
}

static void run_hmget(struct call *call)
{
    const struct fields *fields = call_fields(call);
    if (fields == NULL)
        return;
    reply_array(call->reply, call->argc - 2);
    for (size_t at = 2; at < call->argc; at++)
        reply_value(call->reply, fields, call->argv[at]);
}

static void run_hexists(struct call *call)
{
    const struct fields *fields = call_fields(call);
    if (fields != NULL)
        reply_integer(call->reply, fields_find(fields, call->argv[2]).found);
}

static void run_hlen(struct call *call)
{
    const struct fields *fields = call_fields(call);
    if (fields != NULL)
        reply_integer(call->reply, (int64_t)fields_count(fields));
}

struct listing {
    struct reply *reply;
    bool names;
    bool values;
};

static void list_field(void *argument, struct slice name, struct slice value)
{
    const struct listing *listing = argument;
    if (listing->names)
        reply_bulk(listing->reply, name);
    if (listing->values)
        reply_bulk(listing->reply, value);
}

static void list_fields(struct call *call, struct listing listing)
{
    const struct fields *fields = call_fields(call);
    if (fields == NULL || !reply_is_wanted(call->reply))
        return;
    if (listing.names && listing.values)
        reply_map(call->reply, fields_count(fields));
    else
        reply_array(call->reply, fields_count(fields));
    fields_visit(fields, list_field, &listing);
}

static void run_hgetall(struct call *call)
{
    list_fields(call, (struct listing){call->reply, .names = true, .values = true});
}

static void run_hkeys(struct call *call)
{
    list_fields(call, (struct listing){call->reply, .names = true});
}

static void run_hvals(struct call *call)
{
    list_fields(call, (struct listing){call->reply, .values = true});
}

static void scan_field(void *argument, struct slice name, struct slice value)
{
    struct scan *scan = argument;
    if (!scan_matches(scan, name))
        return;
    scan_add(scan, name);
    if (!scan->names_only)
        scan_add(scan, value);
}

static void run_hscan(struct call *call)
{
    struct key *key;
    struct scan scan;
    if (!call_hash_key(call, &key))
        return;
    if (key == NULL)
        scan_reply_empty(call->reply);
    else if (scan_begin(&scan, call, SCAN_NOVALUES))
        scan_end(&scan, fields_scan(&key->fields, scan.cursor, scan.count, scan_field, &scan));
}

const struct command hash_commands[] = {
    {
        .name = "hset",
        .arity = -4,
        .flags = COMMAND_WRITE | COMMAND_GROWS,
        .code = HASH_CODES + 0,
        .keys = {1, 1, 1, 0},
        .summary = "Set fields of a hash.",
        .parse = parse_pairs,
        .run = run_hset,
    },
    {
        .name = "hmset",
        .arity = -4,
        .flags = COMMAND_WRITE | COMMAND_GROWS,
        .code = HASH_CODES + 1,
        .keys = {1, 1, 1, 0},
        .summary = "Set fields of a hash, and reply OK.",
        .parse = parse_pairs,
        .run = run_hmset,
    },
    {
        .name = "hsetnx",
        .arity = 4,
        .flags = COMMAND_WRITE | COMMAND_GROWS,
        .code = HASH_CODES + 2,
        .keys = {1, 1, 1, 0},
        .summary = "Set a field of a hash, unless it exists.",
        .run = run_hsetnx,
    },
    {
        .name = "hincrby",
        .arity = 4,
        .flags = COMMAND_WRITE | COMMAND_GROWS,
        .code = HASH_CODES + 3,
        .keys = {1, 1, 1, 0},
        .summary = "Add to the integer in a field of a hash.",
        .parse = parse_hincrby,
        .run = run_hincrby,
    },
    {
        .name = "hdel",
        .arity = -3,
        .flags = COMMAND_WRITE,
        .code = HASH_CODES + 4,
        .keys = {1, 1, 1, 0},
        .summary = "Delete fields of a hash.",
        .run = run_hdel,
    },
    {
        .name = "hget",
        .arity = 3,
        .flags = COMMAND_READ,
        .keys = {1, 1, 1, 0},
        .summary = "Get the value of a field.",
        .run = run_hget,
    },
    {
        .name = "hmget",
        .arity = -3,
        .flags = COMMAND_READ,
        .keys = {1, 1, 1, 0},
        .summary = "Get the values of several fields.",
        .run = run_hmget,
    },
    {
        .name = "hexists",
        .arity = 3,
        .flags = COMMAND_READ,
        .keys = {1, 1, 1, 0},
        .summary = "Tell whether a field exists.",
        .run = run_hexists,
    },
    {
        .name = "hlen",
        .arity = 2,
        .flags = COMMAND_READ,
        .keys = {1, 1, 1, 0},
        .summary = "Count the fields of a hash.",
        .run = run_hlen,
    },
    {
        .name = "hgetall",
        .arity = 2,
        .flags = COMMAND_READ,
        .keys = {1, 1, 1, 0},
        .summary = "Get every field of a hash with its value.",
        .run = run_hgetall,
    },
    {
        .name = "hkeys",
        .arity = 2,
        .flags = COMMAND_READ,
        .keys = {1, 1, 1, 0},
        .summary = "Get the names of the fields of a hash.",
        .run = run_hkeys,
    },
    {
        .name = "hvals",
        .arity = 2,
        .flags = COMMAND_READ,
        .keys = {1, 1, 1, 0},
        .summary = "Get the values of the fields of a hash.",
        .run = run_hvals,
    },
    {
        .name = "hscan",
        .arity = -3,
        .flags = COMMAND_READ,
        .keys = {1, 1, 1, 0},
        .summary = "List the fields of a hash a page at a time.",
        .parse = scan_parse,
        .run = run_hscan,
    },
    {0},
};
