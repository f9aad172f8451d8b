/* The LB commands. view.h has what they know of places and ranks. */
#include <stdlib.h>
#include <sys/param.h>

#include "node/commands/board/view.h"

/* ---- LB.CREATE and LB.INFO ---- */

struct OPTIONS_LAYOUT create_options {
    struct board board;
};
OPTIONS_FIT(struct create_options);

static const char *order_name(struct board board)
{
    return board.ascending ? "ASC" : "DESC";
}

static const char *ties_name(struct board board)
{
    return board.ties_first ? "FIRST" : "MEMBER";
}

static bool parse_ties(struct slice word, struct board *board, struct error *error)
{
    board->ties_first = argument_is(word, "first");
    return board->ties_first || argument_is(word, "member") ||
           error_set(error, 0, "ERR TIES must be MEMBER or FIRST");
}

static bool parse_cap(struct slice text, struct board *board, struct error *error)
{
    int64_t cap;
    if (!resp_parse_integer(text, &cap) || cap < 1 || cap > ZSET_MAX_SIZE)
        return error_set(error, 0, "ERR CAP must be an integer from 1 to %d; leave it out for none",
                         ZSET_MAX_SIZE);
    board->cap = (uint32_t)cap;
    return true;
}

/* The settings come in any order, and each at most once. */
static bool parse_create(struct call *call, struct error *error)
{
    struct create_options *options = (void *)&call->options;
    struct board board = {.created = true};
    bool has_order = false, has_ties = false, valid = true;
    for (size_t at = 2; valid && at < call->argc;) {
        struct slice word = call->argv[at++];
        if (!has_order && (argument_is(word, "asc") || argument_is(word, "desc"))) {
            board.ascending = argument_is(word, "asc");
            has_order = true;
        } else if (!has_ties && at < call->argc && argument_is(word, "ties")) {
            valid = parse_ties(call->argv[at++], &board, error);
            has_ties = true;
        } else if (board.cap == 0 && at < call->argc && argument_is(word, "cap")) {
            valid = parse_cap(call->argv[at++], &board, error);
        } else {
            valid = refuse_syntax(error);
        }
    }
    options->board = board;
    return valid;
}

static void run_create(struct call *call)
{
    const struct create_options *options = (const void *)&call->options;
    struct board_view view = board_view_of(call_key(call));
    if (!view.board.created) {
        sorted_set_make_board(call->database, call->argv[1], options->board);
    } else if (!board_settings_are_equal(view.board, options->board)) {
        reply_error(call->reply, "ERR the board exists with other settings; LB.INFO shows them");
        return;
    }
    run_ok(call);
}

static void run_info(struct call *call)
{
    struct key *key = call_key(call);
    struct reply *reply = call->reply;
    if (key == NULL) {
        reply_null_array(reply);
        return;
    }
    struct board board = key_board(key);
    reply_map(reply, 4);
    reply_text(reply, "order");
    reply_text(reply, order_name(board));
    reply_text(reply, "ties");
    reply_text(reply, ties_name(board));
    reply_text(reply, "cap");
    if (board.cap != 0)
        reply_integer(reply, board.cap);
    else
        reply_null(reply);
    reply_text(reply, "size");
    reply_integer(reply, (int64_t)zset_size(&key->zset));
}

/* ---- LB.SUBMIT ---- */

struct OPTIONS_LAYOUT submit_options {
    double score;
    bool increments;
    bool only_better;
};
OPTIONS_FIT(struct submit_options);

static bool parse_submit(struct call *call, struct error *error)
{
    struct submit_options *options = (void *)&call->options;
    options->increments = argument_is(call->argv[2], "incr");
    options->only_better = argument_is(call->argv[2], "best");
    if (!options->increments && !options->only_better && !argument_is(call->argv[2], "set"))
        return error_set(error, 0, "ERR the word after the key must be SET, INCR or BEST");
    double score = 0;
    bool valid = parse_score(call->argv[3], &score, error);
    options->score = score;
    return valid;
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

static void reply_own_row(struct reply *reply, const struct key *key, struct slice member)
{
    if (!reply_is_wanted(reply))
        return;
    struct board_view view = board_view_of(key);
    struct row row;
    if (board_view_find(&view, member, &row))
        reply_row(reply, row.place + 1, &row.entry);
    else
        reply_null_array(reply);
}

static void run_submit(struct call *call)
{
    const struct submit_options *options = (const void *)&call->options;
    struct slice member = call->argv[4];
    struct key *key = sorted_set_open(call->database, call->argv[1], call_key(call));
    if (misses_cap(key, member, options->score)) {
        reply_null_array(call->reply);
        return;
    }

    unsigned flags = options->increments ? ZSET_INCR : 0;
    if (options->only_better)
        flags = key_board(key).ascending ? ZSET_LT : ZSET_GT;
    struct zset_change change =
        sorted_set_upsert(call->database, key, member, options->score, flags);
    sorted_set_apply_cap(call->database, key);
    if (change.outcome == ZSET_NAN)
        reply_error(call->reply, SCORE_IS_NAN);
    else if (change.outcome == ZSET_FULL)
        reply_error(call->reply, "ERR the sorted set is full");
    else
        reply_own_row(call->reply, key, member);
}

/* ---- LB.TOP, LB.AROUND and LB.MEMBERS ---- */

struct OPTIONS_LAYOUT rows_options {
    enum rank_style style;
    size_t offset;
    size_t count;        /* or the radius */
    size_t first_member; /* its place in argv */
};
OPTIONS_FIT(struct rows_options);

static bool parse_amount(struct slice text, const char *name, size_t *amount, struct error *error)
{
    int64_t number;
    if (!resp_parse_integer(text, &number) || number < 0)
        return error_set(error, 0, "ERR the %s must be an integer that is not negative", name);
    *amount = (size_t)number;
    return true;
}

/* Reads the words from argv[at] up to argv[end], which are RANKS and a style, or none. */
static bool parse_style(struct call *call, size_t at, size_t end, struct error *error)
{
    static const char *const names[] = {
        [RANKS_ORDINAL] = "ordinal", [RANKS_SHARED] = "shared", [RANKS_DENSE] = "dense"};
    struct rows_options *options = (void *)&call->options;
    options->style = RANKS_ORDINAL;
    if (at == end)
        return true;
    if (at + 2 != end || !argument_is(call->argv[at], "ranks"))
        return refuse_syntax(error);
    for (; options->style < COUNT_OF(names); options->style++) {
        if (argument_is(call->argv[at + 1], names[options->style]))
            return true;
    }
    return error_set(error, 0, "ERR RANKS must be ORDINAL, SHARED or DENSE");
}

static bool parse_top(struct call *call, struct error *error)
{
    struct rows_options *options = (void *)&call->options;
    size_t offset = 0, count = 0;
    bool valid = parse_amount(call->argv[2], "offset", &offset, error) &&
                 parse_amount(call->argv[3], "count", &count, error);
    *options = (struct rows_options){.offset = offset, .count = count};
    return valid && parse_style(call, 4, call->argc, error);
}

static void run_top(struct call *call)
{
    const struct rows_options *options = (const void *)&call->options;
    struct board_view view = board_view_of(call_key(call));
    reply_page(call->reply, &view, options->offset, options->count, options->style);
}

static bool parse_around(struct call *call, struct error *error)
{
    struct rows_options *options = (void *)&call->options;
    size_t radius = 0;
    bool valid = parse_amount(call->argv[3], "radius", &radius, error);
    *options = (struct rows_options){.count = radius};
    return valid && parse_style(call, 4, call->argc, error);
}

static void run_around(struct call *call)
{
    const struct rows_options *options = (const void *)&call->options;
    struct board_view view = board_view_of(call_key(call));
    struct row row;
    if (!board_view_find(&view, call->argv[2], &row)) {
        reply_null_array(call->reply);
        return;
    }
    size_t radius = MIN(options->count, view.size);
    size_t count = MIN(2 * radius + 1, view.size);
    size_t first = MIN(row.place - MIN(row.place, radius), view.size - count);
    reply_page(call->reply, &view, first, count, options->style);
}

static bool parse_members(struct call *call, struct error *error)
{
    struct rows_options *options = (void *)&call->options;
    size_t keyword = argument_is(call->argv[2], "ranks") ? 4 : 2;
    if (keyword + 1 >= call->argc || !argument_is(call->argv[keyword], "members"))
        return refuse_syntax(error);
    options->first_member = keyword + 1;
    return parse_style(call, 2, keyword, error);
}

static size_t hint_members(const struct call *call, struct zset_hint *hints)
{
    const struct rows_options *options = (const void *)&call->options;
    return hint_member(hints, ZSET_HINT_RANK, call->argv[options->first_member], 0);
}

static int compare_places(const void *first, const void *second)
{
    const struct row *a = first, *b = second;
    return (a->place > b->place) - (a->place < b->place);
}

/* Puts the best first, drops repeats, and returns how many are left. */
static size_t sort_rows(struct row *rows, size_t count)
{
    qsort(rows, count, sizeof *rows, compare_places);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept == 0 || rows[i].place != rows[kept - 1].place)
            rows[kept++] = rows[i];
    }
    return kept;
}

static void run_members(struct call *call)
{
    const struct rows_options *options = (const void *)&call->options;
    struct board_view view = board_view_of(call_key(call));
    struct row *rows = must_malloc((call->argc - options->first_member) * sizeof *rows);
    size_t count = 0;
    for (size_t at = options->first_member; at < call->argc; at++) {
        prefetch_members(call, view.set, ZSET_HINT_RANK, options->first_member, at);
        count += board_view_find(&view, call->argv[at], &rows[count]);
    }
    keyspace_spend_on(call->database->keyspace, count, 0);
    count = sort_rows(rows, count);
    reply_array(call->reply, count);
    for (size_t i = 0; i < count && reply_is_wanted(call->reply); i++)
        reply_row(call->reply, board_view_rank(&view, &rows[i], options->style), &rows[i].entry);
    free(rows);
}

/* ---- LB.PERCENTILE ---- */

static size_t hint_percentile(const struct call *call, struct zset_hint *hints)
{
    return hint_member(hints, ZSET_HINT_SCORE, call->argv[2], 0);
}

static void run_percentile(struct call *call)
{
    struct board_view view = board_view_of(call_key(call));
    double score;
    if (!zset_score(view.set, call->argv[2].data, call->argv[2].size, &score)) {
        reply_null(call->reply);
        return;
    }
    size_t worse = board_view_count_worse(&view, score);
    reply_double(call->reply, 100.0 * (double)worse / (double)view.size);
}

const struct command board_commands[] = {
    {
        .name = "lb.create",
        .arity = -2,
        .flags = COMMAND_WRITE | COMMAND_GROWS | COMMAND_SCRIPT,
        .code = BOARD_CODES + 0,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Make a leaderboard, or turn a sorted set into one.",
        .parse = parse_create,
        .run = run_create,
    },
    {
        .name = "lb.submit",
        .arity = 5,
        .flags = COMMAND_WRITE | COMMAND_GROWS | COMMAND_SCRIPT,
        .code = BOARD_CODES + 1,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Set, add to or improve a member's score, and get its rank.",
        .parse = parse_submit,
        .hint = hint_submit,
        .run = run_submit,
    },
    {
        .name = "lb.top",
        .arity = -4,
        .flags = COMMAND_READ | COMMAND_SCRIPT,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Get a page of a leaderboard, best first.",
        .parse = parse_top,
        .run = run_top,
    },
    {
        .name = "lb.around",
        .arity = -4,
        .flags = COMMAND_READ | COMMAND_SCRIPT,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Get a member's row and those on either side of it.",
        .parse = parse_around,
        .hint = hint_rank,
        .run = run_around,
    },
    {
        .name = "lb.members",
        .arity = -4,
        .flags = COMMAND_READ | COMMAND_SCRIPT,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Get the rows of several members, best first.",
        .parse = parse_members,
        .hint = hint_members,
        .run = run_members,
    },
    {
        .name = "lb.percentile",
        .arity = 3,
        .flags = COMMAND_READ | COMMAND_SCRIPT,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Get the percentage of members whose scores are worse than a member's.",
        .hint = hint_percentile,
        .run = run_percentile,
    },
    {
        .name = "lb.info",
        .arity = 2,
        .flags = COMMAND_READ | COMMAND_SCRIPT,
        .keys = ONE_KEY(&sorted_set_type),
        .summary = "Get a leaderboard's settings and size.",
        .run = run_info,
    },
    {0},
};
