/* One row describes a command, and everything else (dispatch, routing, logging) follows from it.
 *
 * A command is parsed and then run. The node that received it parses it to refuse what is invalid
 * whatever the data. A write then goes through the log, and the other replicas parse it again.
 * All of them run the same handler, which gives exactly one reply.
 *
 * A family is a file with an array of rows, listed in families.h. */
#pragma once

#include <assert.h>
#include <strings.h>

#include "node/commands/instance.h"
#include "proto/base/error.h"

enum command_flags {
    /* With neither of these a command is local: it needs no cluster, and reads no keys. */
    COMMAND_READ = 1 << 0,
    COMMAND_WRITE = 1 << 1,

    /* It starts when its connection's earlier commands have been answered, and later ones wait for
     * its answer. Unless it is a write, it runs between two log entries. */
    COMMAND_ALONE = 1 << 2,

    /* Its first argument selects another row, named "container|subcommand". */
    COMMAND_CONTAINER = 1 << 3,

    /* A read whose answer depends on the time itself, so it waits for a fresh log entry. */
    COMMAND_NEEDS_TIME = 1 << 4,

    /* A write that answers with a null array, and changes nothing, if none of its keys has members.
     * Outside a transaction it is tried again when one has. Its options start with a uint64_t:
     * how many milliseconds to wait, or 0 for no limit. */
    COMMAND_BLOCKS = 1 << 5,

    /* It takes effect inside MULTI, where others are queued. */
    COMMAND_NOT_QUEUED = 1 << 6,

    /* Only the node itself makes such calls. Clients can neither see nor name it. */
    COMMAND_INTERNAL = 1 << 7,

    /* It runs other commands, so a script may not call it. */
    COMMAND_NESTS = 1 << 8,

    /* A read that gives this node's own view if no barrier can pass. */
    COMMAND_BEST_EFFORT = 1 << 9,

    /* Who may use it: even a connection that has not authenticated, or only an administrator. With
     * neither, a write is for users who may write, and the rest are for every user. */
    COMMAND_OPEN = 1 << 10,
    COMMAND_ADMIN = 1 << 11,

    /* Its arguments may hold a password, so they must not be recorded or shown anywhere. */
    COMMAND_SECRET = 1 << 12,

    /* A write that may add to the data, and is refused over the memory limit. See growth.h. */
    COMMAND_GROWS = 1 << 13,
};

enum {
    CALL_MAX_HINTS = 2,
    QUOTE_MAX_SIZE = 128, /* of a client's text in an error */
};

#define WRONG_TYPE "WRONGTYPE Operation against a key holding the wrong kind of value"

struct call;

struct command {
    const char *name; /* in lower case */
    int arity;        /* words, the name included; -n means at least n */
    unsigned flags;
    unsigned code; /* a write's number in the log; see families.h */
    struct {
        int first, last, step; /* places in argv; a `last` of -1 is the last argument */
        int counted_at;        /* or 0: the place of a number, after which come that many keys */
    } keys;
    const char *summary;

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

    void (*run)(struct call *call);
};

/* What a parser leaves for its handler, in a struct of the family's own. Arguments move between
 * the two, so it may refer to them by index but holds no pointers. */
struct call_options {
    uint64_t words[11];
};

/* Marks such a struct, and checks that it fits. */
#define OPTIONS_LAYOUT __attribute__((may_alias))
#define OPTIONS_FIT(type) static_assert(sizeof(type) <= sizeof(struct call_options), #type)

/* One use of a command. */
struct call {
    const struct command *command;
    const struct slice *argv; /* argv[0] stands for the name, and is not kept */
    size_t argc;
    struct instance *instance;
    struct database *database;
    struct connection *connection; /* only local commands may rely on it */
    struct reply *reply;
    struct call_options options;

    /* How many of the calls after it belong to it. They are skipped unless its handler says so. */
    size_t sequel_length;
    bool sequel_runs;

    /* Set by a write that did not start, and may succeed if it is sent again. For ONCE. */
    bool declined;

    /* The lookup of the first key, if the keyspace is still at this generation. */
    struct key *key;
    uint64_t key_generation;
};

static inline bool command_accepts_count(const struct command *command, size_t argc)
{
    return command->arity >= 0 ? argc == (size_t)command->arity : argc >= (size_t)-command->arity;
}

/* The command's first key, or NULL if it does not exist. */
static inline struct key *call_key(const struct call *call)
{
    if (call->key_generation == call->database->keyspace->generation)
        return call->key;
    return database_find(call->database, call->argv[call->command->keys.first]);
}

/* Steps through the places of a command's keys: start with 0, and stop when 0 comes back. It is
 * safe on arguments that have not been parsed. */
size_t command_next_key(const struct command *command, const struct slice *argv, size_t argc,
                        size_t previous);

static inline size_t call_next_key(const struct call *call, size_t previous)
{
    return command_next_key(call->command, call->argv, call->argc, previous);
}

/* The name by which clients know it. An internal row is named "variant-name". */
const char *command_public_name(const struct command *command);

/* Replies OK. It is the whole handler of a command whose parser has done all there is to do. */
void run_ok(struct call *call);

/* Whether an argument is `word`, in any case. */
static inline bool argument_is(struct slice argument, const char *word)
{
    return argument.size == strlen(word) && strncasecmp(argument.data, word, argument.size) == 0;
}

/* For parsers. Each gives Redis's error and returns false on failure. */
bool parse_integer(struct slice argument, int64_t *value, struct error *error);
bool parse_score(struct slice argument, double *value, struct error *error);
bool parse_database(struct slice argument, unsigned *database, struct error *error);
bool refuse_syntax(struct error *error);
bool refuse_count(const struct command *command, struct error *error);

/* The precision with which "%.*s" quotes a client's argument in an error. */
int quoted_size(struct slice argument);
