/* LB.SUBMIT. What depends on the cluster version is refused when it runs, not by the parser: the
 * version may rise between the two, and a logged call must parse. */
#include <math.h>

#include "node/commands/board/view.h"
#include "node/commands/zset/window.h"
#include "node/keyspace/definitions.h"
#include "node/keyspace/rows.h"

#define WOULD_ROUND "ERR a double would round this whole number; a board with FIELDS keeps it exact"

enum {
    DATA_MAX_SIZE = 4096,
    STEPS_TO_CHECK_DIGITS = 300,
    VISITS_TO_FIND_DATA = 8, /* at worst, when it is packed */
};

struct OPTIONS_LAYOUT submit_options {
    double score;
    bool increments;
    bool only_better;
    bool with_data;
    bool with_previous;
    size_t data_at; /* its place in argv, or 0 */
};
OPTIONS_FIT(struct submit_options);

static bool parse_submit_options(struct call *call, struct error *error)
{
    struct submit_options *options = (void *)&call->options;
    for (size_t at = 5; at < call->argc; at++) {
        struct slice word = call->argv[at];
        if (options->data_at == 0 && at + 1 < call->argc && argument_is(word, "data"))
            options->data_at = ++at;
        else if (!options->with_data && argument_is(word, "withdata"))
            options->with_data = true;
        else if (!options->with_previous && argument_is(word, "withprevious"))
            options->with_previous = true;
        else
            return refuse_syntax(error);
    }
    return options->data_at == 0 || call->argv[options->data_at].size <= DATA_MAX_SIZE ||
           error_set(error, 0, "ERR DATA may have at most %d bytes", DATA_MAX_SIZE);
}

static bool parse_submit(struct call *call, struct error *error)
{
    struct submit_options *options = (void *)&call->options;
    *options = (struct submit_options){.increments = argument_is(call->argv[2], "incr"),
                                       .only_better = argument_is(call->argv[2], "best")};
    if (!options->increments && !options->only_better && !argument_is(call->argv[2], "set"))
        return error_set(error, 0, "ERR the word after the key must be SET, INCR or BEST");
    double score = 0;
    bool valid = parse_score(call->argv[3], &score, error);
    options->score = score;
    return valid && (call->argc == 5 || parse_submit_options(call, error));
}

static size_t hint_submit(const struct call *call, struct zset_hint *hints)
{
    const struct submit_options *options = (const void *)&call->options;
    int kind = options->increments ? ZSET_HINT_INCREMENT : ZSET_HINT_SET;
    return hint_member(hints, kind, call->argv[4], options->score);
}

/* Whether a newcomer would be dropped at once, as most are that reach a short list of the best. */
static bool misses_cap(const struct key *key, struct slice member, double score)
{
    struct board board = key_board(key);
    if (board.cap == 0 || zset_size(&key->zset) < board.cap)
        return false;
    double worst = zset_at(&key->zset, board.ascending ? board.cap - 1 : 0).score, own;
    return (board.ascending ? score > worst : score < worst) &&
           !zset_score(&key->zset, member.data, member.size, &own);
}

/* Checks all that it can before a key is made. Returns false after an error. */
static bool may_submit(struct call *call, const struct key *key)
{
    const struct submit_options *options = (const void *)&call->options;
    if (call->context->version < 2)
        return true;
    if (key == NULL && options->only_better &&
        !definition_for(call->database, call->argv[1]).created) {
        reply_error(call->reply, "ERR BEST needs to know the board's order, and there is no such "
                                 "key; use LB.CREATE or LB.DEFINE first");
        return false;
    }
    if (fabs(options->score) >= 0x1p53) {
        keyspace_spend(call->database->keyspace, STEPS_TO_CHECK_DIGITS);
        if (resp_rounds_whole_number(call->argv[3], options->score)) {
            reply_error(call->reply, WOULD_ROUND);
            return false;
        }
    }
    return window_accepts(call, key, options->increments, options->score);
}

/* Returns false after an error. A score that BEST turns down is ZSET_SKIPPED, even an equal one. */
static bool write_score(struct call *call, struct key *key, enum zset_outcome *outcome)
{
    const struct submit_options *options = (const void *)&call->options;
    struct slice member = call->argv[4];
    unsigned flags = 0;
    if (options->only_better)
        flags = key_board(key).ascending ? ZSET_LT : ZSET_GT;
    else if (options->increments)
        flags = call->context->version < 2 ? ZSET_INCR : ZSET_INCR | ZSET_EXACT;
    bool has_window = key_has_window(key);
    *outcome = has_window
                   ? row_add_in_window(call->database, key, member, (int64_t)options->score).outcome
                   : sorted_set_upsert(call->database, key, member, options->score, flags).outcome;
    if (*outcome == ZSET_UNCHANGED && options->only_better)
        *outcome = ZSET_SKIPPED;

    if (*outcome == ZSET_NAN)
        reply_error(call->reply, SCORE_IS_NAN);
    else if (*outcome == ZSET_FULL)
        reply_error(call->reply, "ERR the sorted set is full");
    else if (*outcome == ZSET_SKIPPED && options->increments)
        reply_error(call->reply, has_window ? WINDOW_GAIN_TOO_LARGE : WOULD_ROUND);
    else
        return true;
    return false;
}

/* A member that the cap has dropped gets none. Returns the key or its successor. */
static struct key *write_data(struct call *call, struct key *key, struct slice data)
{
    struct slice member = call->argv[4];
    return sorted_set_type.has_member(key, member) ? row_set_data(call->database, key, member, data)
                                                   : key;
}

/* Its rank is 0 if the member is absent. */
static struct row own_row(const struct call *call, const struct board_view *view)
{
    struct row row;
    if (!board_view_find(view, call->argv[4], &row))
        row.rank = 0;
    return row;
}

static void reply_own_row(struct call *call, const struct key *key, const struct row *previous)
{
    const struct submit_options *options = (const void *)&call->options;
    struct reply *reply = call->reply;
    struct board_view view =
        options->with_data ? board_view_at(call->database, key, 0, true) : board_view_of(key);
    struct row row = own_row(call, &view);
    if (row.rank == 0) {
        reply_null_array(reply);
        return;
    }
    reply_row(reply, &view, &row, options->with_previous ? 2 : 0);
    if (!options->with_previous)
        return;
    if (previous->rank == 0) {
        reply_null(reply);
        reply_null(reply);
    } else {
        reply_integer(reply, (int64_t)previous->rank);
        reply_double(reply, previous->entry.score);
    }
}

static void run_submit(struct call *call)
{
    const struct submit_options *options = (const void *)&call->options;
    struct key *key = call_key(call);
    if (!may_submit(call, key))
        return;
    key = sorted_set_open(call->database, call->argv[1], key);
    if (misses_cap(key, call->argv[4], options->score)) {
        reply_null_array(call->reply);
        return;
    }

    struct row previous = {0};
    if (options->with_previous) {
        keyspace_spend_on(call->database->keyspace, 1, call->argv[4].size);
        struct board_view view = board_view_of(key);
        previous = own_row(call, &view);
    }
    if (options->with_data)
        keyspace_spend_on(call->database->keyspace, VISITS_TO_FIND_DATA, call->argv[4].size);
    enum zset_outcome outcome;
    if (!write_score(call, key, &outcome))
        return;
    sorted_set_apply_cap(call->database, key);
    if (options->data_at != 0 && outcome != ZSET_SKIPPED)
        key = write_data(call, key, call->argv[options->data_at]);
    if (reply_is_wanted(call->reply))
        reply_own_row(call, key, &previous);
}

const struct command board_submit_commands[] = {
    {
        .name = "lb.submit",
        .arity = -5,
        .new_options = "DATA, WITHDATA or WITHPREVIOUS",
        .flags = COMMAND_WRITE | COMMAND_GROWS | COMMAND_SCRIPT,
        .code = BOARD_CODES + 1,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Set, add to or improve a member's score, and get its rank.",
        .parse = parse_submit,
        .hint = hint_submit,
        .run = run_submit,
    },
    {0},
};
