/* ONCE token [EX seconds] command args...: a write that runs at most once, however often it is
 * sent.
 *
 * A used token is kept (tokens.h) with the fingerprint of its command, and the reply in portable
 * form.
 *
 * The node that receives the call appends its retention as a last argument, so replicas agree on
 * the deadline whatever their own settings. */
#define XXH_STATIC_LINKING_ONLY
#include <sys/param.h>
#include <xxhash.h>

#include "node/commands/limits.h"
#include "node/commands/reply_reader.h"
#include "node/commands/table.h"
#include "node/machine/tokens.h"
#include "node/scripting/eval.h"

enum {
    /* Places in argv. */
    TOKEN = 1,
    OPTION = 2,

    MAX_LIFETIME_S = 10 * 366 * 24 * 60 * 60,
    MAX_KEPT_REPLY_BYTES = 64 << 20, /* a field must fit in a snapshot's record */
};

struct OPTIONS_LAYOUT once_options {
    int64_t retention_ms;
};
OPTIONS_FIT(struct once_options);

static size_t write_place(const struct call *call)
{
    bool has_lifetime =
        call->argc > OPTION && argument_is(call->argv[OPTION], "ex") && call_allows(call, "EX", 2);
    return has_lifetime ? OPTION + 2 : OPTION;
}

/* `added` is the number of arguments at the end that are not the client's. */
static bool resolve_write(const struct call *once, size_t added, struct call *write,
                          struct error *error)
{
    struct call sent = *once;
    sent.argc -= added;
    if (!call_unwrap(&sent, write, error))
        return false;
    const struct command *command = write->command;
    if (!call_count_is_valid(write))
        return refuse_count(command, error);
    if (command == once->command)
        return error_set(error, 0, "ERR ONCE calls can not be nested");
    if ((command->flags & COMMAND_WRITE) == 0)
        return error_set(error, 0, "ERR ONCE takes a write, and '%s' is not one", command->name);
    return (command->flags & COMMAND_BLOCKS) == 0 ||
           error_set(error, 0, "ERR ONCE cannot wait, so it does not take '%s'; use '%s'",
                     command->name, command->name + 1);
}

static bool translate_once(struct call *call, struct buffer *scratch, struct error *error)
{
    struct call write;
    if (!resolve_write(call, 0, &write, error))
        return false;
    size_t list_size = (call->argc + 1) * sizeof *call->argv;
    struct slice *argv = (void *)buffer_reserve(scratch, list_size + RESP_NUMBER_ROOM);
    char *digits = scratch->data + list_size;
    memcpy(argv, call->argv, call->argc * sizeof *argv);
    argv[call->argc++] =
        (struct slice){digits, resp_print_integer(digits, call->context->once_retention_ms)};
    call->argv = argv;
    return true;
}

static bool parse_write(const struct call *once, struct call *write, struct error *error)
{
    return resolve_write(once, 1, write, error) && call_parse(write, error);
}

static bool parse_retention(const struct call *call, int64_t *retention_ms, struct error *error)
{
    if (write_place(call) == OPTION)
        return parse_integer(call->argv[call->argc - 1], retention_ms, error);
    int64_t seconds;
    if (!resp_parse_integer(call->argv[OPTION + 1], &seconds) || seconds < 1 ||
        seconds > MAX_LIFETIME_S)
        return error_set(error, 0, "ERR EX must be a number of seconds from 1 to %d",
                         MAX_LIFETIME_S);
    *retention_ms = seconds * 1000;
    return true;
}

static bool parse_once(struct call *call, struct error *error)
{
    size_t size = call->argv[TOKEN].size;
    if (size == 0 || size > TOKEN_MAX_SIZE)
        return error_set(error, 0, "ERR the token has %zu bytes, and must have 1 to %d", size,
                         TOKEN_MAX_SIZE);
    struct call write;
    struct once_options *options = (void *)&call->options;
    return parse_write(call, &write, error) && parse_retention(call, &options->retention_ms, error);
}

static_assert(sizeof(XXH128_canonical_t) == TOKEN_FINGERPRINT_SIZE, "tokens keep all of it");

static void add_number(XXH3_state_t *state, uint64_t number)
{
    number = htole64(number);
    XXH3_128bits_update(state, &number, sizeof number);
}

/* Clients switch between EVAL and EVALSHA as they retry, so those are one command here. */
static XXH128_canonical_t fingerprint_of(const struct call *write)
{
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    struct script_name script;
    bool is_script = script_call_name(write, &script);
    add_number(&state, is_script ? SCRIPT_CODES : write->command->code);
    add_number(&state, write->database->number);
    for (size_t at = 1; at < write->argc; at++) {
        struct slice argument = is_script && at == 1 ? script_name_text(&script) : write->argv[at];
        add_number(&state, argument.size);
        XXH3_128bits_update(&state, argument.data, argument.size);
    }
    XXH128_canonical_t fingerprint;
    XXH128_canonicalFromHash(&fingerprint, XXH3_128bits_digest(&state));
    return fingerprint;
}

static void remember(const struct call *call, struct slice fingerprint, struct slice reply)
{
    /* Past that size, nodes differ in how much of it they have written. */
    keyspace_spend_on(call->database->keyspace, 0, MIN(reply.size, MAX_KEPT_REPLY_BYTES));
    if (reply.size > MAX_KEPT_REPLY_BYTES)
        reply = slice_of("-ERR the command took effect, but its reply was too large to keep\r\n");
    const struct once_options *options = (const void *)&call->options;
    tokens_add(call->database->keyspace, call->argv[TOKEN], (struct token_use){fingerprint, reply},
               options->retention_ms);
}

static void run_first(struct call *call, struct call *write, struct slice fingerprint)
{
    struct buffer answer = {0};
    struct reply capture = {
        .out = &answer,
        .version = RESP3,
        .limit = reply_is_wanted(call->reply) ? SIZE_MAX : MAX_KEPT_REPLY_BYTES,
        .portable = true,
    };
    write->reply = &capture;
    call_run_write(write);
    write->reply = NULL;
    if (!write->declined && call->database->keyspace->left.stop == STOP_NONE)
        remember(call, fingerprint, buffer_slice(&answer));
    reply_render(call->reply, buffer_slice(&answer));
    buffer_release(&answer);
}

static void run_repeat(struct call *call, struct token_use first, struct slice fingerprint)
{
    if (slice_equal(first.fingerprint, fingerprint))
        reply_render(call->reply, first.reply);
    else
        reply_error(call->reply, "ERR this token was already used for another command");
}

static void run_once(struct call *call)
{
    struct call write;
    struct error error;
    bool parsed = parse_write(call, &write, &error);
    assert(parsed);
    XXH128_canonical_t hash = fingerprint_of(&write);
    struct slice fingerprint = {(const char *)hash.digest, sizeof hash.digest};

    const struct keyspace *keyspace = call->database->keyspace;
    struct token_use first;
    if (tokens_find(keyspace, call->argv[TOKEN], &first))
        run_repeat(call, first, fingerprint);
    else if (!tokens_have_room(keyspace))
        reply_error(call->reply, "ERR too many tokens are being kept; the command did not run");
    else if (call_admit_v1(call, token_bytes_v1(call->argv[TOKEN])))
        run_first(call, &write, fingerprint);
}

const struct command once_commands[] = {
    {
        .name = "once",
        .arity = -3,
        .flags = COMMAND_WRITE | COMMAND_NESTS,
        .code = ONCE_CODES + 0,
        .keys = {.wrapped_at = write_place},
        .summary = "Run a write unless its token has been used, and give its first reply.",
        .translate = translate_once,
        .parse = parse_once,
        .run = run_once,
    },
    {0},
};
