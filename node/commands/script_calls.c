/* A command is charged for its arguments and its reply, which bound the work of most. Removals are
 * paid for by the writes that added what they remove. The rest have a rule here, which charges by
 * counts and lengths: never by memory or by the form of a sorted set, on which replicas differ. */
#include "node/commands/script_calls.h"

#include <sys/param.h>

#include "node/commands/growth.h"
#include "node/commands/scan.h"
#include "node/commands/script_listings.h"
#include "node/commands/script_store.h"
#include "node/commands/table.h"
#include "node/commands/zset_access.h"
#include "node/scripting/lua/meter.h"

enum {
    CALL_STEPS = 30,
    ARGUMENT_STEPS = 10,
    ELEMENT_STEPS = 20, /* for a member, field or key that a command goes through */
    PACKED_FIELDS_PER_STEP = 4,

    /* As for a client's command, so that what a script writes fits in a snapshot's record. */
    MAX_ARGUMENT_BYTES = 64 << 20,
    MAX_REPLY_BYTES = 64 << 20,
};

struct random *script_random(struct script_caller *caller)
{
    if (!caller->is_seeded)
        caller->random.state = caller->is_logged
                                   ? script_store_draw_seed(caller->instance->keyspace)
                                   : random_next(&caller->instance->random);
    caller->is_seeded = true;
    return &caller->random;
}

/* ---- Charges. The walks that measure are paid for before they start. ---- */

static void charge_passes(const struct key *key, uint64_t passes)
{
    if (key == NULL)
        return;
    meter_charge(key_element_count(key) * ELEMENT_STEPS * passes);
    meter_charge(key_text_bytes(key) / BYTES_EXAMINED * passes);
}

static void charge_first_key(const struct call *call)
{
    charge_passes(call_key(call), 1);
}

static const struct key *key_at(const struct call *call, size_t place)
{
    return database_find(call->database, call->argv[place]);
}

static size_t next_operand(const struct call *call, size_t previous)
{
    return call_next_key(call, previous != 0 ? previous : (size_t)call->command->keys.counted_at);
}

static void charge_union(const struct call *call)
{
    for (size_t at = 0; (at = next_operand(call, at)) != 0;)
        charge_passes(key_at(call, at), 1);
}

static void charge_intersection(const struct call *call)
{
    const struct key *smallest = NULL;
    uint64_t count = 0;
    for (size_t at = 0; (at = next_operand(call, at)) != 0; count++) {
        if (count == 0 || key_element_count(key_at(call, at)) < key_element_count(smallest))
            smallest = key_at(call, at);
    }
    charge_passes(smallest, count);
}

static void charge_difference(const struct call *call)
{
    for (size_t at = 0; (at = next_operand(call, at)) != 0;)
        charge_passes(key_at(call, next_operand(call, 0)), 1);
}

/* Each field that a command names is searched for from the front of a packed hash. */
static void charge_fields(const struct call *call)
{
    const struct key *key = call_key(call);
    if (key != NULL && key_type(key) == KEY_HASH && fields_are_packed(&key->fields))
        meter_charge((call->argc - 2) * key_element_count(key) / PACKED_FIELDS_PER_STEP);
}

/* ---- Charges for matching. The order of a walk does not change their sum. ---- */

/* What follows the first star may be tried at every byte of the name. */
static void charge_match(const struct scan *scan, size_t name_size)
{
    struct slice pattern = scan->pattern;
    const char *star = memchr(pattern.data, '*', pattern.size);
    size_t tries = star != NULL ? (size_t)(pattern.data + pattern.size - star) : 1;
    meter_charge(ELEMENT_STEPS + (pattern.size + name_size * tries) / BYTES_EXAMINED);
}

static void charge_key_match(void *scan, const struct key *key)
{
    charge_match(scan, key_name(key).size);
}

static void charge_field_match(void *scan, struct slice name, struct slice value)
{
    (void)value;
    charge_match(scan, name.size);
}

static void charge_member_match(void *scan, const struct zset_entry *entry)
{
    charge_match(scan, entry->size);
}

/* A walk passes over the keys that are due without showing them. */
static void charge_key_page(const struct database *database, struct scan *scan)
{
    meter_charge(MIN(database->keys.size - database_size(database), scan->count) * ELEMENT_STEPS);
    database_scan(database, scan->cursor, scan->count, charge_key_match, scan);
}

static void charge_keys(const struct call *call)
{
    charge_key_page(call->database, &(struct scan){.count = SIZE_MAX, .pattern = call->argv[1]});
}

static void charge_element_page(const struct key *key, struct scan *scan)
{
    if (key_type(key) == KEY_HASH) {
        fields_scan(&key->fields, scan->cursor, scan->count, charge_field_match, scan);
    } else if (scan->count < zset_size(&key->zset)) {
        zset_scan(&key->zset, scan->cursor, scan->count, charge_member_match, scan);
    } else {
        struct zset_cursor cursor = walk_all(&key->zset);
        for (struct zset_entry entry; zset_next(&cursor, &entry);)
            charge_member_match(scan, &entry);
    }
}

/* ---- Handlers ---- */

static void run_scan_as(struct script_caller *caller, struct call *call, enum scan_word word,
                        void (*run_ordered)(struct call *call))
{
    struct call probe = *call;
    struct scan scan;
    probe.reply = &(struct reply){0};
    if (scan_begin(&scan, &probe, word)) {
        if (caller->is_logged)
            scan = (struct scan){.count = SIZE_MAX, .pattern = scan.pattern};
        if (word == SCAN_TYPE)
            charge_key_page(call->database, &scan);
        else if (call_key(call) != NULL)
            charge_element_page(call_key(call), &scan);
    }
    (caller->is_logged ? run_ordered : call->command->run)(call);
}

static void run_scan(struct script_caller *caller, struct call *call)
{
    run_scan_as(caller, call, SCAN_TYPE, run_ordered_scan);
}

static void run_zscan(struct script_caller *caller, struct call *call)
{
    run_scan_as(caller, call, SCAN_NOSCORES, run_ordered_zscan);
}

static void run_hscan(struct script_caller *caller, struct call *call)
{
    run_scan_as(caller, call, SCAN_NOVALUES, run_ordered_hscan);
}

static void run_zrandmember(struct script_caller *caller, struct call *call)
{
    struct random seeded = {random_next(script_random(caller))};
    struct random own = call->instance->random;
    call->instance->random = seeded;
    call->command->run(call);
    call->instance->random = own;
}

/* Only the result tells how much work it was, unless a board's cap has cut that short. */
static void run_zrangestore(struct script_caller *caller, struct call *call)
{
    (void)caller;
    size_t source_place = call_next_key(call, call_next_key(call, 0));
    const struct key *board = call_key(call);
    if (board != NULL && key_board(board).cap != 0)
        charge_passes(key_at(call, source_place), 1);
    call->command->run(call);
    charge_first_key(call);
}

static void run_select(struct script_caller *caller, struct call *call)
{
    unsigned number;
    struct error error;
    if (!parse_database(call->argv[1], &number, &error)) {
        reply_error(call->reply, error.text);
        return;
    }
    caller->database = &caller->instance->keyspace->databases[number];
    run_ok(call);
}

static void run_time(struct script_caller *caller, struct call *call)
{
    reply_time(call->reply, instance_time_ms(caller->instance));
}

static void refuse_as_local(struct script_caller *caller, struct call *call)
{
    (void)caller;
    reply_error(call->reply,
                "ERR This command is not allowed from script: its answer differs between nodes");
}

/* ---- Rules ----
 *
 * A script may call a read or write that names keys, and what has a rule here. */

struct rule {
    const char *name;
    void (*charge)(const struct call *call);
    void (*run_if_logged)(struct call *call);
    void (*run)(struct script_caller *caller, struct call *call);
    bool skips_parser; /* which needs a connection */
};

static const struct rule named_rules[] = {
    {"copy", .charge = charge_first_key},
    {.name = "dbsize"},
    {.name = "echo"},
    {.name = "flushall"},
    {.name = "flushdb"},
    {"hdel", .charge = charge_fields},
    {"hexists", .charge = charge_fields},
    {"hget", .charge = charge_fields},
    {"hgetall", .charge = charge_first_key, .run_if_logged = run_ordered_hgetall},
    {"hincrby", .charge = charge_fields},
    {"hkeys", .charge = charge_first_key, .run_if_logged = run_ordered_hkeys},
    {"hmget", .charge = charge_fields},
    {"hmset", .charge = charge_fields},
    {"hscan", .run = run_hscan},
    {"hset", .charge = charge_fields},
    {"hsetnx", .charge = charge_fields},
    {"hvals", .charge = charge_first_key, .run_if_logged = run_ordered_hvals},
    {"keys", .charge = charge_keys, .run_if_logged = run_ordered_keys},
    {"memory|usage", .run = refuse_as_local},
    {"object|encoding", .run = refuse_as_local},
    {.name = "ping"},
    {"scan", .run = run_scan},
    {"select", .run = run_select, .skips_parser = true},
    {"time", .run = run_time},
    {"zdiff", .charge = charge_difference},
    {"zdiffstore", .charge = charge_difference},
    {"zinter", .charge = charge_intersection},
    {"zintercard", .charge = charge_intersection},
    {"zinterstore", .charge = charge_intersection},
    {"zrandmember", .run = run_zrandmember},
    {"zrangestore", .run = run_zrangestore},
    {"zscan", .run = run_zscan},
    {"zunion", .charge = charge_union},
    {"zunionstore", .charge = charge_union},
};

struct script_rules {
    const struct command *commands[COUNT_OF(named_rules)];
};

struct script_rules *script_rules_create(const struct command_table *commands)
{
    struct script_rules *rules = must_malloc(sizeof *rules);
    for (size_t i = 0; i < COUNT_OF(named_rules); i++)
        rules->commands[i] = command_table_find(commands, slice_of(named_rules[i].name))->command;
    return rules;
}

/* Returns NULL if no script may call it. */
static const struct rule *rule_for(const struct script_rules *rules, const struct command *command)
{
    static const struct rule ordinary;
    for (size_t i = 0; i < COUNT_OF(named_rules); i++) {
        if (rules->commands[i] == command)
            return &named_rules[i];
    }
    bool names_keys = command->keys.first != 0 || command->keys.counted_at != 0;
    return names_keys && (command->flags & (COMMAND_READ | COMMAND_WRITE)) != 0 &&
                   (command->flags & (COMMAND_ALONE | COMMAND_NESTS)) == 0
               ? &ordinary
               : NULL;
}

/* Finds and parses the call's command, if this script may run it. */
static const struct rule *admit(const struct script_rules *rules,
                                const struct script_caller *caller, struct call *call,
                                struct error *error)
{
    const struct command *command = call->command =
        command_table_select(call->instance->commands, call->argv, call->argc, error);
    if (command == NULL) {
        if (strstr(error->text, "ERR unknown") == error->text)
            error_set(error, 0, "ERR Unknown Redis command called from script");
        return NULL;
    }
    const struct rule *rule = rule_for(rules, command);
    if (!command_accepts_count(command, call->argc))
        error_set(error, 0, "ERR Wrong number of args calling Redis command from script");
    else if (rule == NULL)
        error_set(error, 0, "ERR This Redis command is not allowed from script");
    else if ((command->flags & COMMAND_WRITE) != 0 && !caller->may_write)
        error_set(error, 0, "ERR Write commands are not allowed from read-only scripts.");
    else if (command->parse == NULL || rule->skips_parser || command->parse(call, error))
        return rule;
    return NULL;
}

static bool charge_arguments(const struct call *call, struct error *error)
{
    uint64_t bytes = 0;
    for (size_t at = 0; at < call->argc; at++)
        bytes += call->argv[at].size;
    if (bytes > MAX_ARGUMENT_BYTES)
        return error_set(error, 0, "ERR a command may have at most %d MB of arguments",
                         MAX_ARGUMENT_BYTES >> 20);
    meter_charge(CALL_STEPS + call->argc * ARGUMENT_STEPS + bytes / BYTES_EXAMINED);
    return true;
}

/* As in Redis, a script that has begun to write is not stopped half way for lack of memory. */
static bool admit_write(struct script_caller *caller, const struct call *call)
{
    if ((call->command->flags & COMMAND_GROWS) != 0) {
        if (growth_is_over_limit(call) && !caller->has_written && !caller->allows_oom) {
            caller->was_refused = true;
            return false;
        }
        for (size_t at = 1; at < call->argc; at++)
            growth_charge(call->database->keyspace, call->argv[at].size + GROWTH_ELEMENT_BYTES / 2);
    }
    caller->has_written = true;
    return true;
}

void script_call(const struct script_rules *rules, struct script_caller *caller,
                 const struct slice *argv, size_t argc, struct buffer *out)
{
    struct reply reply = {.out = out, .version = caller->version, .limit = MAX_REPLY_BYTES};
    struct call call = {.argv = argv,
                        .argc = argc,
                        .instance = caller->instance,
                        .database = caller->database,
                        .reply = &reply};
    struct error error;
    const struct rule *rule =
        charge_arguments(&call, &error) ? admit(rules, caller, &call, &error) : NULL;
    if (rule == NULL) {
        reply_error(&reply, error.text);
        return;
    }

    if ((call.command->flags & COMMAND_WRITE) != 0 && !admit_write(caller, &call)) {
        growth_refuse(&call);
        return;
    }

    if (rule->charge != NULL)
        rule->charge(&call);
    if (rule->run != NULL)
        rule->run(caller, &call);
    else if (rule->run_if_logged != NULL && caller->is_logged)
        rule->run_if_logged(&call);
    else
        call.command->run(&call);
    if (out->size > MAX_REPLY_BYTES)
        meter_stop(STOP_MEMORY);
    meter_charge(out->size / BYTES_EXAMINED);
}
