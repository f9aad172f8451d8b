/* One row describes a command. Dispatch, COMMAND, routing, rights, scripts and metrics all follow
 * from it. A family is a file with an array of rows, listed in node/server/families.c.
 *
 * A command is parsed and then run. The node that received it parses it to refuse what is invalid
 * whatever the data. A write then goes through the log, and every node parses and runs it from
 * there. A handler gives exactly one reply.
 *
 * A handler gets a struct call, which leads to the keyspace and to nothing that differs between
 * nodes. Only a local handler is also given the connection, and the log never runs one. */
#pragma once

#include <assert.h>
#include <stdlib.h>
#include <strings.h>

#include "node/commands/reply.h"
#include "node/keyspace/exact.h"
#include "node/keyspace/keyspace.h"
#include "proto/base/error.h"
#include "proto/base/random.h"

enum command_flags {
    /* With neither of these it needs no cluster, and reads no keys. */
    COMMAND_READ = 1 << 0,
    COMMAND_WRITE = 1 << 1,

    /* It starts when its connection's earlier commands have been answered, and later ones wait for
     * its answer. Unless it is a write, it runs between two log entries. */
    COMMAND_ALONE = 1 << 2,

    /* Its first argument selects another row, named "container|subcommand". */
    COMMAND_CONTAINER = 1 << 3,

    /* A read whose answer depends on the time itself, so it waits for a fresh log entry. */
    COMMAND_NEEDS_TIME = 1 << 4,

    /* A write that answers with a null, and changes nothing, if none of its keys has elements.
     * Outside a transaction it is tried again when one has. Its options start with a uint64_t:
     * how many milliseconds to wait, or 0 for no limit. */
    COMMAND_BLOCKS = 1 << 5,

    /* It takes effect inside MULTI, where others are queued. */
    COMMAND_NOT_QUEUED = 1 << 6,

    /* Only the node itself makes such calls. Clients can neither see nor name it. */
    COMMAND_INTERNAL = 1 << 7,

    /* A script may call it. */
    COMMAND_SCRIPT = 1 << 8,

    /* A read that gives this node's own view if it cannot get a read index. */
    COMMAND_BEST_EFFORT = 1 << 9,

    /* Who may use it: even a connection that has not authenticated, or only an administrator. With
     * neither, a write is for users who may write, and the rest are for every user. */
    COMMAND_OPEN = 1 << 10,
    COMMAND_ADMIN = 1 << 11,

    /* Its arguments may hold a password, so they must not be recorded or shown anywhere. */
    COMMAND_SECRET = 1 << 12,

    /* A write that may add to the data, and is refused over the memory limit. See limits.h. */
    COMMAND_GROWS = 1 << 13,

    /* It draws on its context's `random`. */
    COMMAND_RANDOM = 1 << 14,

    /* A script is refused it for its answer, which differs between nodes. */
    COMMAND_DIFFERS = 1 << 15,

    /* A subscriber may send it even in RESP2, where a reply could be taken for a message. */
    COMMAND_SUBSCRIBER = 1 << 16,

    /* It stands for the commands that have been queued. */
    COMMAND_EXEC = 1 << 17,

    /* It runs other commands. If it is a write, what it has done is undone when a limit stops it.
     */
    COMMAND_NESTS = 1 << 18,

    /* A write that needs the undo log: it gives up when its steps are spent, or holds a message. */
    COMMAND_STOPS = 1 << 19,

    /* With COMMAND_BLOCKS: only those members count whose score is not after log time. */
    COMMAND_TAKES_DUE = 1 << 20,

    /* The node's log says who ran it, with its arguments, which must hold no key or secret. */
    COMMAND_AUDITED = 1 << 21,
};

/* What a script paid for a call at cluster version 1, beyond its arguments and reply. Later the
 * keyspace has a meter, so a later row has no price. See node/scripting/version1.c. */
enum price {
    PRICE_NONE,
    PRICE_FIELDS,
    PRICE_VALUE,
    PRICE_STORED_RANGE,
    PRICE_UNION,
    PRICE_INTERSECTION,
    PRICE_DIFFERENCE,
    PRICE_KEYS,
    PRICE_SCAN,
};

/* A family with writes owns 32 codes, from its number here. Logs outlive releases, so a code is
 * never changed or reused, and neither is the meaning of the command that has it. */
enum {
    ZSET_MEMBER_CODES = 1,
    KEY_CODES = 33,
    EXPIRY_CODES = 65,
    ZSET_RANGE_CODES = 97,
    ZSET_POP_CODES = 129,
    ZSET_COMBINE_CODES = 161,
    HASH_CODES = 193,
    TRANSACTION_CODES = 225,
    WAITER_CODES = 257,
    BOARD_CODES = 289,
    ONCE_CODES = 321,
    SCRIPT_CODES = 353,
    SETTING_CODES = 385,
    MEMBER_EXPIRY_CODES = 417,
    DUE_CODES = 449,
    STRING_CODES = 481,
    SET_CODES = 513,
    LIST_CODES = 545,
    FIELD_EXPIRY_CODES = 577,
    PUBLISH_CODES = 609,
    FOLLOW_CODES = 705,
    CODE_LIMIT = 1024,
};

enum {
    CALL_MAX_HINTS = 2,
    QUOTE_MAX_SIZE = 128, /* of a client's text in an error */
};

#define WRONG_TYPE "WRONGTYPE Operation against a key holding the wrong kind of value"
#define DIFFERS_TEXT "ERR This command is not allowed from script: its answer differs between nodes"

struct call;
struct connection;

struct key_spec {
    int first, last, step; /* places in argv; a `last` of -1 is the last argument */
    int counted_at;        /* or 0: the place of a number, after which come that many keys */
    bool may_count_none;
    bool counts_pairs;    /* a value follows each counted key */
    bool waits_for_first; /* with COMMAND_BLOCKS: the other key is a destination */

    /* Optional. The handler runs only if the key at `first` is absent or has this type. */
    const struct value_type *type;

    /* Optional. The place of one more key, which an option names, or 0. */
    size_t (*optional_at)(const struct call *call);

    /* Optional. The keys are those of the command that starts at the place which this gives. */
    size_t (*wrapped_at)(const struct call *call);
};

#define ONE_KEY(of_type)                                                                           \
    {                                                                                              \
        .first = 1, .last = 1, .step = 1, .type = (of_type)                                        \
    }

struct command {
    const char *name; /* in lower case */
    int arity;        /* words, the name included; -n means at least n */
    unsigned flags;
    unsigned code;    /* a write's number in the log */
    uint32_t since;   /* the first cluster version that has it, or 0 for all */
    unsigned variant; /* tells rows apart that share a parser or a handler */
    enum price price;
    struct key_spec keys;
    const struct command *read_twin; /* optional: takes the same arguments, and only reads */
    const char *summary;

    /* Optional. Names what version 2 added to a command that took exactly -arity words before. */
    const char *new_options;

    /* Optional. Whether this call, which may not have been parsed, is to be taken as if it had
     * COMMAND_NEEDS_TIME, when the node's clock shows that time. */
    bool (*needs_time)(const struct call *call, int64_t clock_ms);

    /* Optional. On the node that received the call, before it is parsed: settles what depends on
     * that node, by changing the call's row or arguments. New ones may live in `scratch`, which
     * comes empty. A failure counts as an unknown command does. */
    bool (*translate)(struct call *call, struct buffer *scratch, struct error *error);

    /* Optional. Checks the arguments and fills in the call's options. On failure, `error` is the
     * reply, starting with its code. It must not look at the data. */
    bool (*parse)(struct call *call, struct error *error);

    /* Optional. Says what the call will do to one sorted set, in up to CALL_MAX_HINTS hints, and
     * returns how many. A `set` that is left out means the one at its first key. */
    size_t (*hint)(const struct call *call, struct zset_hint *hints);

    /* Optional. Whether the parsed call needs the scores of the key at that place in argv to be
     * doubles. If so, it is refused a board with FIELDS. */
    bool (*needs_doubles)(const struct call *call, size_t place);

    void (*run)(struct call *call);

    /* Optional, and not for writes. A client's call gets these in place of `parse` and `run`. */
    bool (*parse_local)(struct call *call, struct connection *connection, struct error *error);
    void (*run_local)(struct call *call, struct connection *connection);
};

/* What a parser leaves for its handler, in a struct of the family's own. Arguments move between
 * the two, so it may refer to them by index but holds no pointers. */
struct call_options {
    uint64_t words[11];
};

/* Marks such a struct, and checks that it fits. */
#define OPTIONS_LAYOUT __attribute__((may_alias))
#define OPTIONS_FIT(type) static_assert(sizeof(type) <= sizeof(struct call_options), #type)

/* What a call can see besides the data. If it is logged, all of it is the same on every node. */
struct call_context {
    const struct command_table *commands;
    struct scripts *scripts; /* compiled ones, whose presence no call can tell */
    uint32_t version;        /* the cluster's */
    bool is_logged;
    struct random random;
    int64_t run_time_us; /* in a script, once it has asked for the time */

    /* These are 0 if it is logged. */
    uint64_t max_memory; /* this node's own limit */
    struct microseconds *microseconds;
    struct subscriptions *subscriptions;
    int64_t clock_us;          /* this node's, or 0 if the call came with a fresh log time */
    int64_t once_retention_ms; /* for the tokens that this node receives */
    uint64_t cursor_tag;       /* random, and so tells this process's cursors from others' */

    /* The last command or option that call_allows() turned down. */
    struct feature {
        const char *name;
        uint32_t since;
    } too_new;
};

/* One use of a command. */
struct call {
    const struct command *command;
    const struct slice *argv; /* argv[0] stands for the name, and is not kept */
    size_t argc;
    struct call_context *context;
    struct database *database;
    struct reply *reply;
    struct call_options options;

    /* For a transaction's header: the number of calls after it that are its body, and whether its
     * handler lets them run. */
    size_t body_length;
    bool body_runs;

    /* Set by a write that did not start, and may succeed if it is sent again. For ONCE. */
    bool declined;

    /* The lookup of the first key, if the keyspace is still at this generation. */
    struct key *key;
    uint64_t key_generation;
};

/* The command's first key, or NULL if it does not exist. */
static inline struct key *call_key(const struct call *call)
{
    if (call->key_generation == call->database->keyspace->generation)
        return call->key;
    return database_find(call->database, call->argv[call->command->keys.first]);
}

/* The same, and keeps the lookup in the call. */
static inline struct key *call_refresh_key(struct call *call)
{
    call->key = call_key(call);
    call->key_generation = call->database->keyspace->generation;
    return call->key;
}

/* Whether the cluster's version has a command or an option. If not, the caller must fail exactly
 * as a release that never knew it would: a script can store the error's text. */
static inline bool call_allows(const struct call *call, const char *name, uint32_t since)
{
    if (since > call->context->version)
        call->context->too_new = (struct feature){name, since};
    return since <= call->context->version;
}

static inline bool call_count_is_valid(const struct call *call)
{
    const struct command *command = call->command;
    if (call->argc == (size_t)abs(command->arity))
        return true;
    return command->arity < 0 && call->argc > (size_t)-command->arity &&
           (command->new_options == NULL || call_allows(call, command->new_options, 2));
}

/* Log time stands still while nobody writes, so a read that takes no entry goes by the clock. */
static inline int64_t call_time_ms(const struct call *call)
{
    int64_t log_time_ms = call->database->keyspace->time_ms;
    int64_t clock_ms = call->context->clock_us / 1000;
    return clock_ms > log_time_ms ? clock_ms : log_time_ms;
}

static inline bool call_parse(struct call *call, struct error *error)
{
    return call->command->parse == NULL || call->command->parse(call, error);
}

/* If `key` exists and has another type, replies with the error and returns false. */
static inline bool call_accepts(struct call *call, const struct key *key,
                                const struct value_type *type)
{
    if (key == NULL || value_type_of(key) == type)
        return true;
    reply_error(call->reply, WRONG_TYPE);
    return false;
}

/* A `needs_time`: whether the current period of one of the call's keys has ended. An empty board
 * has no alarm, so nothing else would move log time on. */
bool period_has_ended(const struct call *call, int64_t clock_ms);

/* Sees to it that the call finds none of its keys overdue (alarms.h). One that is not logged cannot
 * do their work: it is stopped, and this returns false. */
bool call_catch_up(struct call *call);

/* For a row's needs_doubles. */
bool always_needs_doubles(const struct call *call, size_t place);

/* If the call needs doubles of a board with FIELDS, replies with the error and returns false. */
bool call_finds_doubles(struct call *call);

/* Appends the call to a list of them for the node's log, unless it is there or the list is long. */
void call_list_for_audit(const struct call *call, struct buffer *list);

/* Runs a parsed call's handler, unless its key has the wrong type. */
static inline void call_run(struct call *call)
{
    const struct key_spec *keys = &call->command->keys;
    if (keyspace_holds_due_keys(call->database->keyspace) && !call_catch_up(call))
        return;
    if ((call->command->flags & COMMAND_AUDITED) != 0)
        call_list_for_audit(call, &call->database->keyspace->audited);
    if (keys->type != NULL && keys->first != 0 &&
        !call_accepts(call, call_refresh_key(call), keys->type))
        return;
    bool is_one_plain_set =
        keys->type != NULL && keys->last == 1 && call->key != NULL && !key_has_fields(call->key);
    if (call->command->needs_doubles == NULL || is_one_plain_set || call_finds_doubles(call))
        call->command->run(call);
}

/* Its first key, which is added if it is absent. */
static inline struct key *call_key_or_new(const struct call *call, enum key_type type)
{
    struct key *key = call_key(call);
    return key != NULL ? key : database_add(call->database, call->argv[1], type);
}

/* Steps through the places of a call's keys: start with 0, and stop when 0 comes back. It is safe
 * on arguments that have not been parsed. */
size_t call_next_key(const struct call *call, size_t previous);

/* The name by which clients know it. An internal row is named "variant-name". */
const char *command_public_name(const struct command *command);

/* Replies OK. It is the whole handler of a command whose parser has done all there is to do. */
void run_ok(struct call *call);

/* Whether an argument is `word`, in any case. */
static inline bool argument_is(struct slice argument, const char *word)
{
    if (argument.size > 0 && (argument.data[0] | 0x20) != (word[0] | 0x20))
        return false; /* the usual case, without a call */
    return argument.size == strlen(word) && strncasecmp(argument.data, word, argument.size) == 0;
}

/* For parsers. Each gives Redis's error and returns false on failure. */
bool parse_integer(struct slice argument, int64_t *value, struct error *error);
bool parse_score(struct slice argument, double *value, struct error *error);
bool parse_database(struct slice argument, unsigned *database, struct error *error);
bool refuse_syntax(struct error *error);
bool refuse_option(struct slice word, struct error *error); /* for rankd's own options */
bool refuse_count(const struct command *command, struct error *error);

/* The precision with which "%.*s" quotes a client's argument in an error. */
int quoted_size(struct slice argument);
